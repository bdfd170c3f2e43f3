#pragma once

/* What the fuzz targets share. */

#include <stdio.h>

#include "base/buffer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What must hold for every input. */
#define require(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
            abort(); \
        } \
    } while (0)

static inline bool buffer_equals(const Buffer *buffer, const void *data, size_t size) {
    return buffer->size == size && memcmp(buffer_data(buffer), data, size) == 0;
}
