#pragma once

/* Turns a Sighting into a Record. The kernel wrote it, but its texts are the task's, and no size in it is trusted. */

#include "audit/record.h"
#include "audit/sighting.h"

typedef struct Span {
    const char *data;
    size_t size;
} Span;

/* A view of bytes that someone else owns. */
typedef struct Seen {
    Sighting is;
    Span texts[SIGHTING_TEXTS], arguments;
} Seen;

bool seen_parse(const void *data, size_t size, Seen *ret);
/* With repeats, the record of those alone. */
Record seen_describe(const Seen *seen, uint64_t repeats);
