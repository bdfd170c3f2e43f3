#include "proxy/http2.h"

#include <inttypes.h>

/* The streams' own windows are what bounds memory. */
#define CONNECTION_WINDOW (64 * MIB)
/* Of frames that the peer has called for and does not read. */
#define BACKLOG_MAX 1024

int http2_new(bool is_server, const Http2Callbacks *callbacks, void *userdata, nghttp2_session **ret) {
    const nghttp2_settings_entry settings[] = {
        {is_server ? NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS : NGHTTP2_SETTINGS_ENABLE_PUSH,
         is_server ? STREAMS_MAX : 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, FLOW_ROOM},
    };
    nghttp2_session_callbacks *table = NULL;
    nghttp2_session *http2 = NULL;
    nghttp2_option *option = NULL;

    int r = nghttp2_session_callbacks_new(&table) ?: nghttp2_option_new(&option);
    if (r == 0) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(table, callbacks->on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(table, callbacks->on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(table, callbacks->on_frame);
        nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(table, callbacks->on_invalid_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table, callbacks->on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(table, callbacks->on_close);
        nghttp2_option_set_no_auto_window_update(option, 1);
        nghttp2_option_set_no_closed_streams(option, 1);
        nghttp2_option_set_max_send_header_block_length(option, 4 * HEADERS_SIZE_MAX);
        r = (is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(&http2, table, userdata, option);
    }
    nghttp2_session_callbacks_del(table);
    nghttp2_option_del(option);

    if (r != 0 || nghttp2_submit_settings(http2, NGHTTP2_FLAG_NONE, settings, ELEMENTSOF(settings)) != 0 ||
        nghttp2_session_set_local_window_size(http2, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW) != 0) {
        nghttp2_session_del(http2);
        return -ENOMEM;
    }
    *ret = http2;
    return 0;
}

int http2_read(nghttp2_session *http2, Channel *channel) {
    Buffer *in = &channel->in;

    if (in->size == 0 || nghttp2_session_get_outbound_queue_size(http2) > BACKLOG_MAX)
        return 0;
    ssize_t taken = nghttp2_session_mem_recv(http2, (const uint8_t *) buffer_data(in), in->size);
    buffer_truncate(in, 0);
    return taken < 0 ? (int) taken : 1;
}

int http2_write(nghttp2_session *http2, Channel *channel) {
    int r = 0;

    while (channel_has_room(channel)) {
        const uint8_t *data;

        ssize_t size = nghttp2_session_mem_send(http2, &data);
        if (size <= 0)
            return size < 0 ? (int) size : r;
        buffer_append(&channel->out, data, (size_t) size);
        r = 1;
    }
    return r;
}

bool http2_is_over(nghttp2_session *http2) {
    return !nghttp2_session_want_read(http2) && !nghttp2_session_want_write(http2);
}

nghttp2_nv *http2_pairs(const Headers *headers, size_t *ret_count) {
    size_t count = 0;

    HEADERS_FOREACH (header, headers)
        count++;
    nghttp2_nv *pairs = headers->text.failed ? NULL : calloc(count + 1, sizeof(nghttp2_nv));
    if (!pairs)
        return NULL;

    /* Unindexed, the length of what is sent tells nothing of whether a guess at a secret was right. */
    count = 0;
    HEADERS_FOREACH (header, headers)
        pairs[count++] = (nghttp2_nv){(uint8_t *) header.name, (uint8_t *) header.value, strlen(header.name),
                                      strlen(header.value), NGHTTP2_NV_FLAG_NO_INDEX};
    *ret_count = count;
    return pairs;
}

void http2_add_length(Headers *headers, const Flow *flow) {
    char text[sizeof("18446744073709551615")];

    if (!flow->has_length)
        return;
    snprintf(text, sizeof(text), "%" PRIu64, flow->length);
    headers_add(headers, "content-length", text);
}

bool http2_is_bare(const Flow *flow) {
    return flow->ended && flow->body.size == 0 && flow->trailers.text.size == 0;
}

/* nghttp2 has checked that a length is a number, is given once, and is kept to. */
void http2_take_header(Http2Stream *stream, Flow *flow, const uint8_t *name, size_t name_size, const uint8_t *value,
                       size_t value_size) {
    Headers *headers = flow->has_head ? &flow->trailers : &flow->headers;

    if (!flow->has_head && streq((const char *) name, "content-length")) {
        flow->length = strtoull((const char *) value, NULL, 10);
        flow->has_length = true;
    }
    if (!stream->problem)
        stream->problem = headers_accept(headers, (const char *) name, name_size, (const char *) value, value_size);
}

void http2_take_data(Http2Stream *stream, Flow *flow, const uint8_t *data, size_t size) {
    buffer_append(&flow->body, data, size);
    stream->uncredited += size;
}

ssize_t http2_give_data(nghttp2_session *http2, Http2Stream *stream, Flow *flow, uint8_t *data, size_t size,
                        uint32_t *flags) {
    size_t count;

    if (flow->body.failed)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (flow->body.size == 0 && !flow->ended) {
        stream->is_deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    size = MIN(size, flow->body.size);
    memcpy(data, buffer_data(&flow->body), size);
    buffer_consume(&flow->body, size);
    if (flow->body.size > 0 || !flow->ended)
        return (ssize_t) size;

    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (flow->trailers.text.size > 0) {
        AUTO_FREE nghttp2_nv *pairs = http2_pairs(&flow->trailers, &count);
        if (!pairs || nghttp2_submit_trailer(http2, stream->id, pairs, count) != 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    }
    return (ssize_t) size;
}

bool http2_tend(nghttp2_session *http2, Http2Stream *stream, const Flow *out, bool has_room) {
    bool resumes = stream->is_deferred && (out->body.size > 0 || out->ended);
    bool credits = stream->uncredited > 0 && has_room;

    if (resumes) {
        stream->is_deferred = false;
        (void) nghttp2_session_resume_data(http2, stream->id);
    }
    if (credits) {
        (void) nghttp2_session_consume_stream(http2, stream->id, stream->uncredited);
        stream->uncredited = 0;
    }
    return resumes || credits;
}
