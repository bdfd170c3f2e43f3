#pragma once

/* Reads big-endian fields from bytes that a task chose. A read past the end gives zeroes and sets `failed`, so a run
 * of reads needs one check. */

#include "base/macro.h"

typedef struct Reader {
    const uint8_t *data;
    size_t size;
    bool failed;
} Reader;

static inline Reader reader_take(Reader *reader, size_t size) {
    if (reader->failed || size > reader->size) {
        *reader = (Reader){reader->data, 0, true};
        return *reader;
    }
    reader->data += size;
    reader->size -= size;
    return (Reader){reader->data - size, size};
}

static inline uint32_t reader_number(Reader *reader, size_t width) {
    Reader field = reader_take(reader, width);
    uint32_t number = 0;

    for (size_t i = 0; i < field.size; i++)
        number = number << 8 | field.data[i];
    return number;
}

/* A length of that width, and so many bytes. */
static inline Reader reader_vector(Reader *reader, size_t width) {
    return reader_take(reader, reader_number(reader, width));
}
