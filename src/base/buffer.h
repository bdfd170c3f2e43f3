#pragma once

/* A queue of bytes: appended at the back, consumed at the front, always followed by a NUL. A zeroed Buffer is empty.
 * A failed append sets `failed` and later ones do nothing, so a run of appends needs one check at its end. Whoever
 * fills a Buffer from outside input checks `size` against a stated limit first. */

#include <stdarg.h>

#include "base/macro.h"

typedef struct Buffer {
    char *memory;
    size_t allocated, start, size;
    bool failed;
} Buffer;

/* Frees the memory and leaves an empty Buffer. */
void buffer_done(Buffer *buffer);

/* Of unknown size here: with a literal, gcc warns of every read that a check of `size` guards. */
extern const char buffer_nothing[];

/* Never NULL. */
static inline const char *buffer_data(const Buffer *buffer) {
    return buffer->memory ? buffer->memory + buffer->start : buffer_nothing;
}

/* Room for `size` more bytes, or NULL. buffer_commit() then adds as many of them as were written. */
char *buffer_reserve(Buffer *buffer, size_t size);
void buffer_commit(Buffer *buffer, size_t size);

void buffer_append(Buffer *buffer, const void *data, size_t size);
void buffer_append_string(Buffer *buffer, const char *string);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF(2, 3);
void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) PRINTF(2, 0);

void buffer_consume(Buffer *buffer, size_t size);
void buffer_truncate(Buffer *buffer, size_t size);

/* The contents as a string that the caller frees, or NULL after a failure. Leaves an empty Buffer. */
char *buffer_steal(Buffer *buffer);
