#include "base/buffer.h"

#include <stdio.h>

/* An emptied Buffer gives back anything larger, so that one big message does not stay resident. */
#define KEEP_MAX (512 * KIB)

const char buffer_nothing[] = "";

void buffer_done(Buffer *buffer) {
    free(buffer->memory);
    *buffer = (Buffer){0};
}

char *buffer_reserve(Buffer *buffer, size_t size) {
    if (size > SIZE_MAX / 4 - buffer->size)
        buffer->failed = true;
    if (buffer->failed)
        return NULL;

    size_t needed = buffer->size + size + 1;
    if (buffer->memory && buffer->start + needed <= buffer->allocated)
        return buffer->memory + buffer->start + buffer->size;

    if (buffer->memory && buffer->start > 0) {
        memmove(buffer->memory, buffer->memory + buffer->start, buffer->size + 1);
        buffer->start = 0;
    }

    /* Spare room in proportion to the contents keeps the move above rare. */
    size_t wanted = MAX(needed + buffer->size / 2, 64);
    if (!buffer->memory || wanted > buffer->allocated) {
        char *memory = realloc(buffer->memory, wanted);
        if (!memory) {
            buffer->failed = true;
            return NULL;
        }
        memory[buffer->size] = 0;
        buffer->memory = memory;
        buffer->allocated = wanted;
    }
    return buffer->memory + buffer->size;
}

void buffer_commit(Buffer *buffer, size_t size) {
    buffer->size += size;
    buffer->memory[buffer->start + buffer->size] = 0;
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
    char *room = size > 0 ? buffer_reserve(buffer, size) : NULL;
    if (!room)
        return;
    memcpy(room, data, size);
    buffer_commit(buffer, size);
}

void buffer_append_string(Buffer *buffer, const char *string) {
    buffer_append(buffer, string, strlen(string));
}

void buffer_vprintf(Buffer *buffer, const char *format, va_list arguments) {
    char *text;

    int size = vasprintf(&text, format, arguments);
    if (size < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, text, (size_t) size);
    free(text);
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void buffer_consume(Buffer *buffer, size_t size) {
    if (size >= buffer->size) {
        buffer_truncate(buffer, 0);
        return;
    }
    buffer->start += size;
    buffer->size -= size;
}

void buffer_truncate(Buffer *buffer, size_t size) {
    if (!buffer->memory || size > buffer->size)
        return;
    if (size == 0 && buffer->allocated > KEEP_MAX) {
        free(buffer->memory);
        *buffer = (Buffer){.failed = buffer->failed};
        return;
    }
    if (size == 0)
        buffer->start = 0;
    buffer->size = size;
    buffer->memory[buffer->start + size] = 0;
}

char *buffer_steal(Buffer *buffer) {
    char *string = buffer->failed ? NULL : strdup(buffer_data(buffer));

    buffer_done(buffer);
    return string;
}
