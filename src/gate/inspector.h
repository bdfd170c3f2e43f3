#pragma once

/* Decides which of the bytes that a task sends on an allowed connection may go to the server. It does no I/O.
 *
 * The task's first bytes tell the protocol, however late they come. TLS and HTTP go to their checks. Anything else
 * passes unread, except on ports 80 and 443, where what the gate cannot read might still be a request to a lenient web
 * server. A server that greets as no web server does is not one, and ends the inspection. */

#include "gate/http.h"
#include "gate/tls.h"

typedef enum Protocol {
    PROTOCOL_UNKNOWN,
    PROTOCOL_OTHER,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
} Protocol;

/* How far a first line has shown itself to be "METHOD … HTTP/". */
typedef enum LineState {
    LINE_BLANK,
    LINE_METHOD,
    LINE_REST,
} LineState;

typedef struct Inspector {
    Check check;
    Protocol protocol;
    Buffer held;
    size_t passed; /* of the held bytes, those that passed before the protocol was known */

    LineState line;
    size_t scanned, matched;
    bool overflowed, server_spoke;

    TlsCheck tls;
    HttpCheck http;
} Inspector;

void inspector_init(Inspector *inspector, const Egress *egress, const Target *target);
void inspector_done(Inspector *inspector);

/* Both append to `to_server` what may now pass. A refusal is left in check.verdict, and nothing passes after it. */
void inspector_from_task(Inspector *inspector, const char *data, size_t size, Buffer *to_server);
void inspector_from_server(Inspector *inspector, const char *data, size_t size, Buffer *to_server);

/* Whether it holds bytes until the server answers, and wants no more meanwhile. */
bool inspector_is_stalled(const Inspector *inspector);
/* "tls", "http" or "tcp". */
const char *inspector_protocol_name(const Inspector *inspector);
/* Appends what tells the task, in its protocol, that it was blocked or that the server is out of reach. Some protocols
 * have no way to say so. */
void inspector_append_excuse(const Inspector *inspector, bool is_blocked, const char *sentence, Buffer *to_task);
