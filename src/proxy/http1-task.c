/* HTTP/1 towards the task. It serves one request at a time: the next stays unread until the response has gone. */

#include "proxy/session.h"

static bool read_request(Session *session, Exchange *exchange) {
    Http1Reader *reader = &session->reader;
    Flow *request = &exchange->request;
    bool busy = false;

    if (exchange->is_tunnel)
        reader->part = HTTP1_REST;
    while (request_wants_body(exchange) && http1_read(reader, &session->task, request)) {
        busy = true;
        if (reader->problem) {
            exchange_refuse_malformed(exchange, reader->problem);
            session->closes = true;
        } else if (request->has_head && exchange->state == EXCHANGE_NEW) {
            snprintf(exchange->method, sizeof(exchange->method), "%s", http_method_str(reader->parser.method));
            request_begin(exchange, NULL);
        } else if (request->ended)
            request_check_trailers(exchange);
    }
    return busy;
}

static void append_head(Buffer *out, const Flow *flow) {
    const char *reason = buffer_data(&flow->start);

    buffer_printf(out, "HTTP/1.1 %03u ", flow->status);
    for (size_t i = 0; i < flow->start.size; i++)
        buffer_append(out, (unsigned char) reason[i] >= ' ' ? reason + i : " ", 1);
    buffer_append_string(out, "\r\n");
    http1_append_headers(out, &flow->headers);
}

static bool write_response(Session *session, Exchange *exchange) {
    bool is_modern = session->reader.parser.http_minor > 0;
    Flow *response = &exchange->response;
    Channel *task = &session->task;
    Buffer *out = &task->out;

    if (session->writer.has_head)
        return http1_write_body(&session->writer, task, response);
    if (!channel_has_room(task) || (exchange->interim_count == 0 && !response->has_head))
        return false;

    for (size_t i = 0; i < exchange->interim_count && is_modern; i++) {
        append_head(out, &exchange->interims[i]);
        buffer_append_string(out, "\r\n");
    }
    response_drop_interims(exchange);
    if (!response->has_head)
        return true;

    /* A client that is answered early may or may not send the rest of its body, and then nobody knows what is next. */
    bool has_body = response_has_body(exchange, response->status), is_tunnel = response->status == 101;
    session->closes |= is_tunnel || !session->reader.keeps_alive || !exchange->request.ended ||
                       (has_body && !response->has_length && !is_modern);
    append_head(out, response);
    buffer_append_string(out, is_tunnel         ? "Connection: Upgrade\r\nUpgrade: websocket\r\n"
                              : session->closes ? "Connection: close\r\n"
                              : is_modern       ? ""
                                                : "Connection: keep-alive\r\n");
    http1_end_head(&session->writer, out, response, has_body, is_modern && !is_tunnel);
    return true;
}

/* A task may shut its sending side and wait for the response. But nobody should be asked on behalf of one that may be
 * gone, and from here the two look the same. */
static bool has_given_up(const Session *session, const Exchange *exchange) {
    const Channel *task = &session->task;

    return task->failure[0] || (exchange->request.broken && !exchange->response.ended) ||
           (task->ended && exchange->state == EXCHANGE_ASKING);
}

bool http1_task_advance(Session *session) {
    Exchange *exchange = TAILQ_FIRST(&session->exchanges);

    if (!exchange && session->task.in.size == 0) {
        if (session->task.ended)
            session_close(session, true);
        return session->task.ended;
    }
    if (!exchange) {
        session->reader = (Http1Reader){.is_request = true};
        session->writer = (Http1Writer){0};
        exchange = exchange_new(session);
    }
    if (!exchange) {
        session_close(session, false);
        return true;
    }

    bool busy = read_request(session, exchange);
    busy |= write_response(session, exchange);
    if (session->writer.is_done && session->closes)
        session_close(session, true);
    else if (session->writer.is_done)
        exchange_free(exchange);
    else if (has_given_up(session, exchange) || (exchange->response.broken && exchange->response.body.size == 0))
        /* A body that lasts until the connection ends has no other way to show that it is not whole. */
        session_close(session, !session->writer.has_head || session->writer.is_chunked ||
                                   session->writer.remaining != UNLIMITED);
    else
        return busy;
    return true;
}
