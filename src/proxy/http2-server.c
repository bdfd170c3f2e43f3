/* HTTP/2 towards the server. */

#include "proxy/http2.h"
#include "proxy/upstream.h"

/* A distant server is only as fast as its window is wide. Only a few responses at a time get this much. */
#define WIDE_WINDOW (2 * MIB)
#define WIDE_WINDOWS_MAX 8

/* Not by the stream's user data: the Exchange may go before nghttp2 has even opened the stream. */
static Exchange *find(Upstream *upstream, int32_t id) {
    UPSTREAM_EXCHANGES_FOREACH (exchange, upstream)
        if (id > 0 && exchange->server_stream.id == id)
            return exchange;
    return NULL;
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name, size_t name_size,
                     const uint8_t *value, size_t value_size, uint8_t flags, void *userdata) {
    Exchange *exchange = find(userdata, frame->hd.stream_id);

    if (!exchange || frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    if (streq((const char *) name, ":status"))
        exchange->answer.status = (unsigned) strtoul((const char *) value, NULL, 10);
    else
        http2_take_header(&exchange->server_stream, &exchange->answer, name, name_size, value, value_size);
    return 0;
}

static int on_frame(nghttp2_session *http2, const nghttp2_frame *frame, void *userdata) {
    Exchange *exchange = find(userdata, frame->hd.stream_id);

    if (!exchange || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;

    Flow *answer = &exchange->answer;
    if (exchange->server_stream.problem)
        exchange_fail(exchange, "the server's response is malformed: %s", exchange->server_stream.problem);
    else if (answer->status < 200)
        response_take_interim(exchange);
    else {
        answer->ended = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
        if (!answer->has_head && !answer->ended && exchange->session->proxy->exchange_count <= WIDE_WINDOWS_MAX)
            (void) nghttp2_session_set_local_window_size(http2, NGHTTP2_FLAG_NONE, frame->hd.stream_id, WIDE_WINDOW);
        answer->has_head = true;
    }
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
                   void *userdata) {
    Exchange *exchange = find(userdata, id);

    if (exchange)
        http2_take_data(&exchange->server_stream, &exchange->answer, data, size);
    return nghttp2_session_consume_connection(http2, size);
}

/* The task gets the server's own code, which may tell it that it is safe to try again. */
static int on_close(nghttp2_session *http2, int32_t id, uint32_t code, void *userdata) {
    Exchange *exchange = find(userdata, id);

    if (!exchange)
        return 0;
    exchange->server_stream.is_reset = true;
    exchange->reset_code = code;
    exchange->answer.broken = !exchange->answer.ended;
    upstream_detach(exchange);
    if (!exchange->answer.has_head)
        exchange_break(exchange, "the server reset the stream");
    return 0;
}

static ssize_t on_wants_data(nghttp2_session *http2, int32_t id, uint8_t *data, size_t size, uint32_t *flags,
                             nghttp2_data_source *source, void *userdata) {
    Exchange *exchange = find(userdata, id);

    return exchange ? http2_give_data(http2, &exchange->server_stream, &exchange->request, data, size, flags)
                    : NGHTTP2_ERR_DEFERRED;
}

int http2_server_start(Upstream *upstream) {
    static const Http2Callbacks callbacks = {
        .on_header = on_header, .on_frame = on_frame, .on_data = on_data, .on_close = on_close};

    return http2_new(false, &callbacks, upstream, &upstream->http2);
}

void http2_server_cancel(Upstream *upstream, Exchange *exchange) {
    const Http2Stream *stream = &exchange->server_stream;

    if (stream->id > 0 && !stream->is_reset)
        (void) nghttp2_submit_rst_stream(upstream->http2, NGHTTP2_FLAG_NONE, stream->id, NGHTTP2_CANCEL);
}

static void submit(Upstream *upstream, Exchange *exchange) {
    static const nghttp2_data_provider provider = {.read_callback = on_wants_data};
    AUTO(headers_done) Headers headers = {0};
    size_t count;

    headers_add(&headers, ":method", exchange->method);
    headers_add(&headers, ":scheme", session_is_tls(upstream->session) ? "https" : "http");
    headers_add(&headers, ":authority", exchange->authority.text);
    headers_add(&headers, ":path", buffer_data(&exchange->uri));
    if (!request_depart(exchange, &headers))
        return;
    if (exchange->wants_trailers)
        headers_add(&headers, "te", "trailers");
    http2_add_length(&headers, &exchange->request);

    AUTO_FREE nghttp2_nv *pairs = http2_pairs(&headers, &count);
    int32_t id =
        pairs ? nghttp2_submit_request(upstream->http2, NULL, pairs, count, exchange->has_body ? &provider : NULL, NULL)
              : NGHTTP2_ERR_NOMEM;
    if (id < 0)
        exchange_fail(exchange, "HTTP/2 failed: %s", nghttp2_strerror(id));
    else
        exchange->server_stream.id = id;
}

bool http2_server_advance(Upstream *upstream) {
    Channel *channel = &upstream->channel;
    bool busy = false;
    char failure[256];

    int received = http2_read(upstream->http2, channel);
    UPSTREAM_EXCHANGES_FOREACH (exchange, upstream) {
        if (received < 0 || channel->ended)
            break;
        if (exchange->state == EXCHANGE_QUEUED) {
            submit(upstream, exchange);
            busy = true;
        } else
            busy |= http2_tend(upstream->http2, &exchange->server_stream, &exchange->request,
                               exchange->answer.body.size < FLOW_ROOM);
    }

    int sent = received < 0 ? received : http2_write(upstream->http2, channel);
    if (sent < 0) {
        snprintf(failure, sizeof(failure), "HTTP/2 failed: %s", nghttp2_strerror(sent));
        upstream_fail(upstream, failure);
    } else if (channel->ended || http2_is_over(upstream->http2))
        upstream_fail(upstream, channel->failure[0] ? channel->failure : "it closed the connection without a response");
    else
        return busy || received > 0 || sent > 0;
    return true;
}
