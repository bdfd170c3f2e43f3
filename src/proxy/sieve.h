#pragma once

/* The response filter: takes secrets out of a response, after undoing what would hide them (compression, WebSocket
 * frames). It works a piece at a time, so no response, however far it inflates, takes more than a little memory. */

#define ZLIB_CONST
#include <zlib.h>

#include "proxy/flow.h"
#include "proxy/redact.h"

/* A body of known length, a WebSocket frame or a gRPC message of up to this size passes in one piece. */
#define SIEVE_WHOLE_MAX (64 * KIB)

typedef enum Coding {
    CODING_IDENTITY,
    CODING_GZIP,
    CODING_DEFLATE,
    CODING_WEBSOCKET,
    CODING_GRPC,
} Coding;

typedef struct Sieve {
    Redactor redactor;
    Coding coding;
    const char *problem; /* completes "the server's response " */

    z_stream inflater;
    bool has_inflater, in_stream, has_more;

    uint64_t frame_left;
    uint8_t opcode; /* of the next frame that goes out */
    bool is_final;
} Sieve;

void sieve_done(Sieve *sieve);
void sieve_headers(const Search *search, const Headers *from, Headers *to);

/* Reads the coding from a response's head, and takes it out of there. Sets `problem` if it cannot be undone. */
void sieve_start(Sieve *sieve, const Search *search, Flow *response, bool has_body);
/* Takes a piece from the front of `in`. Returns whether it did anything. */
bool sieve_step(Sieve *sieve, Buffer *in, Buffer *out);
/* Call it once the body has ended and sieve_step() does nothing more. */
void sieve_finish(Sieve *sieve, const Buffer *in, Buffer *out);
