/* HTTP/1 towards the server, one request at a time. */

#include "proxy/upstream.h"

static bool is_one_of(const char *method, const char *first, const char *second, const char *third) {
    return streq(method, first) || streq(method, second) || streq(method, third);
}

static void send_head(Upstream *upstream, Exchange *exchange) {
    AUTO(headers_done) Headers headers = {0};
    Flow *request = &exchange->request;
    Buffer *out = &upstream->channel.out;

    if (!request_depart(exchange, &headers))
        return;
    upstream->reader = (Http1Reader){.is_bodiless = streq(exchange->method, "HEAD")};
    bool takes_body = is_one_of(exchange->method, "POST", "PUT", "PATCH");
    if (takes_body && !exchange->has_body) {
        request->has_length = true;
        request->length = 0;
    }
    /* A server that expects no body may leave it unread, and then take it for a request that nobody decided on. */
    upstream->closes = exchange->has_body && !takes_body;

    buffer_printf(out, "%s %s HTTP/1.1\r\nHost: %s\r\n", exchange->method, buffer_data(&exchange->uri),
                  exchange->authority.text);
    http1_append_headers(out, &headers);
    if (upstream->closes)
        buffer_append_string(out, "Connection: close\r\n");
    http1_end_head(&upstream->writer, out, request, exchange->has_body, true);
}

/* From here on, all that either side sends is the body of its Flow. */
static void open_tunnel(Upstream *upstream, Exchange *exchange) {
    Flow *answer = &exchange->answer;

    if (!exchange->wants_websocket || !caseeq(headers_find(&answer->headers, "Upgrade") ?: "", "websocket")) {
        upstream->reader.problem = "it switches to a protocol that was not asked for";
        answer->has_head = false;
        return;
    }
    exchange->is_tunnel = upstream->closes = true;
    exchange->request.ended = answer->ended = answer->has_length = false;
    upstream->reader.part = HTTP1_REST;
    upstream->writer = (Http1Writer){.has_head = true, .remaining = UNLIMITED};
}

static bool read_response(Upstream *upstream, Exchange *exchange) {
    Http1Reader *reader = &upstream->reader;
    Flow *answer = &exchange->answer;
    bool busy = false;

    while (answer->body.size < FLOW_ROOM && http1_read(reader, &upstream->channel, answer)) {
        busy = true;
        if (!answer->has_head || answer->status >= 200 || exchange->is_tunnel)
            continue;
        if (answer->status == 101)
            open_tunnel(upstream, exchange);
        else {
            response_take_interim(exchange);
            *reader = (Http1Reader){.is_bodiless = reader->is_bodiless};
        }
    }
    return busy;
}

bool http1_server_advance(Upstream *upstream) {
    Channel *channel = &upstream->channel;
    Exchange *exchange = NULL;
    char failure[256];

    UPSTREAM_EXCHANGES_FOREACH (bound, upstream)
        exchange = bound;
    const char *end = channel->failure[0] ? channel->failure : "it closed the connection without a response";
    if (!exchange || exchange->state == EXCHANGE_QUEUED) {
        /* What comes unasked must not be taken for the next request's response. */
        bool is_spoilt = channel->ended || channel->in.size > 0;
        if (is_spoilt)
            upstream_fail(upstream, channel->in.size > 0 ? "it spoke before it was asked" : end);
        else if (exchange)
            send_head(upstream, exchange);
        return is_spoilt || exchange;
    }

    bool busy = http1_write_body(&upstream->writer, channel, &exchange->request);
    channel->closing |= exchange->is_tunnel && upstream->writer.is_done;
    busy |= read_response(upstream, exchange);

    if (upstream->reader.problem) {
        snprintf(failure, sizeof(failure), "the server's response is malformed: %s", upstream->reader.problem);
        exchange->was_retried = true;
        upstream_fail(upstream, failure);
    } else if (exchange->answer.broken)
        upstream_fail(upstream, end);
    else if (exchange->answer.ended) {
        upstream->closes |= !upstream->reader.keeps_alive || channel->in.size > 0 || channel->ended;
        upstream_detach(exchange);
    } else
        return busy;
    return true;
}
