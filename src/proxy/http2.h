#pragma once

/* What the two sides share of HTTP/2. A stream's window is opened only as its body is taken, so a slow reader slows
 * the sender down, and one stalled stream holds up no other. */

#include "proxy/session.h"

typedef struct Http2Callbacks {
    nghttp2_on_begin_headers_callback on_begin_headers;
    nghttp2_on_header_callback on_header;
    nghttp2_on_frame_recv_callback on_frame;
    nghttp2_on_invalid_frame_recv_callback on_invalid_frame;
    nghttp2_on_data_chunk_recv_callback on_data;
    nghttp2_on_stream_close_callback on_close;
} Http2Callbacks;

int http2_new(bool is_server, const Http2Callbacks *callbacks, void *userdata, nghttp2_session **ret);

/* Both return whether they did anything, or nghttp2's error code. */
int http2_read(nghttp2_session *http2, Channel *channel);
int http2_write(nghttp2_session *http2, Channel *channel);
bool http2_is_over(nghttp2_session *http2);

/* An array for nghttp2, which points into the Headers. The caller frees it. */
nghttp2_nv *http2_pairs(const Headers *headers, size_t *ret_count);
/* Adds the Flow's length, if it has one. */
void http2_add_length(Headers *headers, const Flow *flow);
/* Whether the head is all there is. */
bool http2_is_bare(const Flow *flow);

void http2_take_header(Http2Stream *stream, Flow *flow, const uint8_t *name, size_t name_size, const uint8_t *value,
                       size_t value_size);
void http2_take_data(Http2Stream *stream, Flow *flow, const uint8_t *data, size_t size);
/* The body of a nghttp2_data_source_read_callback. */
ssize_t http2_give_data(nghttp2_session *http2, Http2Stream *stream, Flow *flow, uint8_t *data, size_t size,
                        uint32_t *flags);
/* Resumes sending `out`, and credits what was received if there is room for more. */
bool http2_tend(nghttp2_session *http2, Http2Stream *stream, const Flow *out, bool has_room);
