#pragma once

/* HTTP/1 on the wire, in either direction. The parser is given whole heads and whole lines, which are first held to
 * the grammar where it is lenient: framing that servers read in different ways is refused. */

#include <http_parser.h>

#include "proxy/channel.h"
#include "proxy/flow.h"

typedef enum Http1Part {
    HTTP1_HEAD,
    HTTP1_DATA,      /* a counted body, or a chunk */
    HTTP1_CHUNK_END, /* the line break after a chunk */
    HTTP1_LINE,      /* a chunk's size, or a trailer */
    HTTP1_REST,      /* all until the connection ends */
} Http1Part;

/* A zeroed one reads a response. */
typedef struct Http1Reader {
    bool is_request;
    bool is_bodiless; /* it is the response to a HEAD */
    Http1Part part;
    http_parser parser;
    size_t scanned;
    uint64_t remaining;
    bool keeps_alive;
    const char *problem;
} Http1Reader;

/* Moves the head, or a piece of the body, to the Flow. Returns whether it did, or found a problem. The end of the
 * Channel ends or breaks the Flow. */
bool http1_read(Http1Reader *reader, Channel *channel, Flow *flow);

typedef struct Http1Writer {
    bool has_head, is_chunked, is_done;
    uint64_t remaining; /* UNLIMITED unless the body is counted */
} Http1Writer;

void http1_append_headers(Buffer *out, const Headers *headers);
/* Ends a head with the framing of its body: the Flow's length if it has one, or else chunks if they are wanted. */
void http1_end_head(Http1Writer *writer, Buffer *out, const Flow *flow, bool has_body, bool wants_chunks);
/* Returns whether it did anything. Cuts the Channel rather than send another length than it has announced. */
bool http1_write_body(Http1Writer *writer, Channel *channel, Flow *flow);
