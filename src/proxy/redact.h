#pragma once

/* Replaces secrets in a stream of bytes, wherever the stream is cut.
 *
 * A task can have a server send any text, and pause anywhere. So nothing that the task can see may depend on how much
 * of a value a text has got right. What is held back is the end of the last line, up to a little more than the longest
 * needle, whatever it says: no needle has a control byte. And a caller chooses the values of its own secrets, so those
 * are looked for only after the administrator's are gone. */

#include "base/buffer.h"

#define REDACT_PASSES 2

typedef struct Needle {
    unsigned owner; /* below 64 */
    unsigned group; /* among its owner's */
    Buffer text, replacement;
} Needle;

/* A zeroed Needles is empty. */
typedef struct Needles {
    Needle *items; /* the oldest first */
    size_t count;
} Needles;

/* Wipes them. */
void needles_done(Needles *needles);
/* If the group then has more than `limit`, its oldest is wiped. */
int needles_add(Needles *needles, unsigned owner, unsigned group, size_t limit, const Buffer *text,
                const Buffer *replacement);

/* Which needles to look for: in each pass, those whose owner has a bit. A zeroed Search copies. */
typedef struct Search {
    const Needles *needles;
    uint64_t owners[REDACT_PASSES];
} Search;

typedef struct RedactorPass {
    Buffer held;
    size_t covered; /* of the held bytes, those that are replaced already */
} RedactorPass;

typedef struct Redactor {
    Search search;
    RedactorPass passes[REDACT_PASSES];
} Redactor;

void redactor_done(Redactor *redactor);
/* No byte of any match is left, even where matches overlap. After the last piece, nothing is held. */
void redact_piece(Redactor *redactor, const char *data, size_t size, bool is_last, Buffer *out);
void redact_whole(const Search *search, const char *data, size_t size, Buffer *out);
