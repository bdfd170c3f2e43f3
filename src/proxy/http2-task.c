/* HTTP/2 towards the task. An Exchange lives as long as its stream. */

#include "proxy/http2.h"

static Exchange *find(nghttp2_session *http2, int32_t id) {
    return nghttp2_session_get_stream_user_data(http2, id);
}

static int on_begin_headers(nghttp2_session *http2, const nghttp2_frame *frame, void *userdata) {
    Session *session = userdata;

    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;

    if (!TAILQ_EMPTY(&session->exchanges) && session->proxy->extra_count >= EXTRA_STREAMS_MAX) {
        Verdict verdict = verdict_new(REASON_LIMIT, "more than %d HTTP/2 streams are open at once", EXTRA_STREAMS_MAX);
        session_report_refusal(session, &verdict);
        return nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
    }

    Exchange *exchange = exchange_new(session);
    if (!exchange)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    exchange->task_stream.id = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(http2, frame->hd.stream_id, exchange);
}

/* The scheme is what the connection is, whatever the task says. */
static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name, size_t name_size,
                     const uint8_t *value, size_t value_size, uint8_t flags, void *userdata) {
    Exchange *exchange = find(http2, frame->hd.stream_id);
    const char *key = (const char *) name, *text = (const char *) value;

    if (!exchange)
        return 0;
    if (key[0] != ':')
        http2_take_header(&exchange->task_stream, &exchange->request, name, name_size, value, value_size);
    else if (streq(key, ":path"))
        buffer_append(&exchange->request.start, value, value_size);
    else if (streq(key, ":method") && value_size < sizeof(exchange->method) && is_token(text, value_size))
        memcpy(exchange->method, value, value_size);
    else if (streq(key, ":authority") && value_size > 0 && value_size < sizeof(exchange->authority.text))
        memcpy(exchange->authority.text, value, value_size);
    else if (!streq(key, ":scheme"))
        exchange->task_stream.problem = "it has a pseudo-header that is unknown or too long";
    return 0;
}

/* HTTP/2 lets a client split them, and HTTP/1 does not. */
static void join_cookies(Headers *headers) {
    AUTO(buffer_done) Buffer joined = {0};

    if (headers_count(headers, "cookie") < 2)
        return;
    HEADERS_FOREACH (header, headers)
        if (streq(header.name, "cookie"))
            buffer_printf(&joined, "%s%s", joined.size > 0 ? "; " : "", header.value);
    headers_remove(headers, "cookie");
    headers_add(headers, "cookie", buffer_data(&joined));
    headers->text.failed |= joined.failed;
}

static int on_frame(nghttp2_session *http2, const nghttp2_frame *frame, void *userdata) {
    Exchange *exchange = find(http2, frame->hd.stream_id);

    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;

    Flow *request = &exchange->request;
    request->has_head = true;
    request->ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (exchange->task_stream.problem)
        exchange_refuse_malformed(exchange, exchange->task_stream.problem);
    else if (exchange->state == EXCHANGE_NEW) {
        TargetText authority = exchange->authority;
        join_cookies(&request->headers);
        request_begin(exchange, authority.text[0] ? authority.text : NULL);
    } else if (request->ended)
        request_check_trailers(exchange);
    return 0;
}

static void report_malformed(Session *session, int code) {
    Verdict verdict = verdict_new(REASON_PROTOCOL, "the task's HTTP/2 is malformed: %s", nghttp2_strerror(code));

    session_report_refusal(session, &verdict);
}

/* nghttp2 resets the stream or ends the connection itself. */
static int on_invalid_frame(nghttp2_session *http2, const nghttp2_frame *frame, int code, void *userdata) {
    Exchange *exchange = find(http2, frame->hd.stream_id);

    if (exchange) {
        exchange_refuse_malformed(exchange, nghttp2_strerror(code));
        exchange->task_stream.is_reset = true;
    } else if (code != NGHTTP2_ERR_REFUSED_STREAM && code != NGHTTP2_ERR_STREAM_CLOSED)
        report_malformed(userdata, code);
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
                   void *userdata) {
    Exchange *exchange = find(http2, id);

    if (exchange)
        http2_take_data(&exchange->task_stream, &exchange->request, data, size);
    return nghttp2_session_consume_connection(http2, size);
}

static int on_close(nghttp2_session *http2, int32_t id, uint32_t code, void *userdata) {
    Exchange *exchange = find(http2, id);

    if (exchange) {
        (void) nghttp2_session_set_stream_user_data(http2, id, NULL);
        exchange_free(exchange);
    }
    return 0;
}

static ssize_t on_wants_data(nghttp2_session *http2, int32_t id, uint8_t *data, size_t size, uint32_t *flags,
                             nghttp2_data_source *source, void *userdata) {
    Exchange *exchange = find(http2, id);

    return exchange ? http2_give_data(http2, &exchange->task_stream, &exchange->response, data, size, flags)
                    : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

int http2_task_start(Session *session) {
    static const Http2Callbacks callbacks = {on_begin_headers, on_header, on_frame,
                                             on_invalid_frame, on_data,   on_close};

    return http2_new(true, &callbacks, session, &session->http2);
}

static bool submit_head(nghttp2_session *http2, int32_t id, const Flow *flow) {
    static const nghttp2_data_provider provider = {.read_callback = on_wants_data};
    AUTO(headers_done) Headers headers = {0};
    char status[16];
    size_t count;

    snprintf(status, sizeof(status), "%03u", flow->status);
    headers_add(&headers, ":status", status);
    HEADERS_FOREACH (header, &flow->headers)
        headers_add(&headers, header.name, header.value);
    if (flow->status != 204)
        http2_add_length(&headers, flow);

    AUTO_FREE nghttp2_nv *pairs = http2_pairs(&headers, &count);
    if (pairs && flow->status < 200)
        return nghttp2_submit_headers(http2, NGHTTP2_FLAG_NONE, id, NULL, pairs, count, NULL) == 0;
    return pairs && nghttp2_submit_response(http2, id, pairs, count, http2_is_bare(flow) ? NULL : &provider) == 0;
}

static bool tend(Session *session, Exchange *exchange) {
    Http2Stream *stream = &exchange->task_stream;
    const Flow *response = &exchange->response;
    bool busy = false, failed = false;

    if (stream->is_reset)
        return false;
    /* Heads have no window, so they wait here for a task that does not read. */
    if (channel_has_room(&session->task)) {
        for (size_t i = 0; i < exchange->interim_count; i++)
            busy |= submit_head(session->http2, stream->id, &exchange->interims[i]);
        response_drop_interims(exchange);
        if (response->has_head && !stream->has_head) {
            busy = stream->has_head = true;
            failed = !submit_head(session->http2, stream->id, response);
        }
    }

    if (failed || (response->broken && response->body.size == 0)) {
        (void) nghttp2_submit_rst_stream(session->http2, NGHTTP2_FLAG_NONE, stream->id,
                                         exchange->reset_code ?: NGHTTP2_INTERNAL_ERROR);
        return stream->is_reset = true;
    }
    return http2_tend(session->http2, stream, response, request_wants_body(exchange)) || busy;
}

bool http2_task_advance(Session *session) {
    bool busy = false;

    int received = http2_read(session->http2, &session->task);
    if (received < 0)
        report_malformed(session, received);
    else
        TAILQ_FOREACH_SAFE (exchange, &session->exchanges, link)
            busy |= tend(session, exchange);

    int sent = received < 0 ? received : http2_write(session->http2, &session->task);
    if (sent < 0 || session->task.ended || http2_is_over(session->http2)) {
        session_close(session, sent >= 0);
        return true;
    }
    return busy || received > 0 || sent > 0;
}
