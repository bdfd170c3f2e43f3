#pragma once

/* One request or response on its way, in no version of HTTP. Whoever reads it from the wire takes the framing out, and
 * whoever writes it makes its own, so no two readers can disagree about where it ends. */

#include "base/buffer.h"

/* Of a head, and again of trailers. */
#define HEADERS_SIZE_MAX (64 * KIB)
/* A body is filled no further while this much of it waits. */
#define FLOW_ROOM (128 * KIB)

/* Names and values by turns, each with a NUL. A zeroed Headers is empty. */
typedef struct Headers {
    Buffer text;
} Headers;

typedef struct Header {
    const char *name, *value;
} Header;

/* Wipes them, since they may hold a secret. */
void headers_done(Headers *headers);
/* Takes a header from the wire. Returns NULL, or what is wrong with it. */
const char *headers_accept(Headers *headers, const char *name, size_t name_size, const char *value, size_t value_size);
void headers_add(Headers *headers, const char *name, const char *value);
/* Steps through them, from a zeroed Header. */
bool headers_next(const Headers *headers, Header *header);
#define HEADERS_FOREACH(header, headers) for (Header header = {0}; headers_next(headers, &(header));)
/* The first value, or NULL. Names match in any letter case. */
const char *headers_find(const Headers *headers, const char *name);
size_t headers_count(const Headers *headers, const char *name);
void headers_remove(Headers *headers, const char *name);
/* Removes those that concern one connection, or the framing. */
void headers_remove_hop_by_hop(Headers *headers);

static inline bool caseeq(const char *a, const char *b) {
    return strcasecmp(a, b) == 0;
}

/* What neither a header nor a secret's value can hold. */
static inline bool is_control_byte(char byte) {
    return ((unsigned char) byte < ' ' && byte != '\t') || byte == 0x7f;
}

bool is_token(const char *data, size_t size);
/* Overwrites all the memory that it has, and frees it. */
void buffer_wipe(Buffer *buffer);

typedef struct Flow {
    Buffer start; /* a request's target, or a response's reason phrase */
    unsigned status;
    Headers headers, trailers;
    uint64_t length; /* as announced, if has_length */
    Buffer body;     /* the part that has come and not yet gone */
    bool has_head, has_length;
    bool ended;  /* all has come */
    bool broken; /* the rest never will */
} Flow;

void flow_done(Flow *flow);
/* Whether an allocation has failed, so that a part is missing. */
bool flow_has_failed(const Flow *flow);
