#pragma once

/* Replaces secrets in a stream of bytes, wherever the stream is cut. Of the needles that start at one place, the
 * longest wins. Only what may still turn out to be a needle is held back. */

#include "base/buffer.h"

typedef struct Needle {
    const void *group;
    Buffer text, replacement;
} Needle;

/* A zeroed Needles is empty. */
typedef struct Needles {
    Needle *items; /* the oldest first */
    size_t count;
    bool starts[256];
} Needles;

/* Wipes them. */
void needles_done(Needles *needles);
/* If the group then has more than `limit`, its oldest is wiped. */
int needles_add(Needles *needles, const void *group, size_t limit, const Buffer *text, const Buffer *replacement);

/* `held` carries the undecided end of one piece to the next. After the last piece it is empty. */
void redact_piece(const Needles *needles, Buffer *held, const char *data, size_t size, bool is_last, Buffer *out);
void redact_whole(const Needles *needles, const char *data, size_t size, Buffer *out);
