#pragma once

/* Checks every request of a plain HTTP/1 connection. A head is held until it is whole and names the right host; a body
 * passes as it comes. Where one request ends has to be beyond doubt, or the next could hide in it, so framing that
 * servers read in different ways is refused even where the parser would take it.
 *
 * Responses are followed only to learn whether the server agreed to a WebSocket, and when a refusal has its turn. */

#include <http_parser.h>

#include "base/buffer.h"
#include "gate/check.h"

typedef enum HttpPart {
    HTTP_PART_HEAD,
    HTTP_PART_DATA,      /* a counted body, or a chunk */
    HTTP_PART_CHUNK_END, /* the line break after a chunk */
    HTTP_PART_LINE,      /* a chunk's size, or a trailer */
} HttpPart;

typedef struct HttpCheck {
    HttpPart part;
    http_parser request, response;
    size_t scanned;
    uint64_t remaining;
    bool wants_websocket;

    unsigned unanswered;
    uint64_t bodiless; /* a bit for each of those that is a HEAD, the oldest lowest */
    bool in_response;
    bool lost_track; /* of the responses */
} HttpCheck;

void http_init(HttpCheck *http);

/* May change the bytes. */
size_t http_from_task(HttpCheck *http, Check *check, char *data, size_t size);
void http_from_server(HttpCheck *http, Check *check, const char *data, size_t size);

/* Whether the server has yet to answer requests that passed whole. */
bool http_awaits_responses(const HttpCheck *http);
/* Appends a response that says the sentence, unless another is under way. */
void http_append_response(const HttpCheck *http, const char *status, const char *sentence, Buffer *buffer);
