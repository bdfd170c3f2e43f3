#include "audit/trace.h"

#define HEADER_SIZE_MIN 8

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

/* The numbers of the fields, from common.proto, sentry.proto and syscall.proto in gVisor's source. */
enum {
    ANY_CONTEXT = 1,
    CONTEXT_PROCESS = 4,
    CONTEXT_DIRECTORY = 8,
    CLONE_PROCESS = 4,
    EXEC_PATH = 2,
    EXEC_ARGUMENT = 3,
    EXIT_STATUS = 2,
    SYSCALL_RETURN = 2,
    SYSCALL_NUMBER = 4,
    SYSCALL_ARGUMENT = 5,
    RETURN_ERROR = 2,
};

typedef struct Item {
    uint64_t field, number;
    Span bytes;
} Item;

static bool take_bytes(Span *rest, uint64_t size, Span *ret) {
    if (size > rest->size)
        return false;
    *ret = (Span){rest->data, size};
    *rest = (Span){rest->data + size, rest->size - size};
    return true;
}

static bool take_varint(Span *rest, uint64_t *ret) {
    uint64_t value = 0;
    Span byte;

    for (unsigned shift = 0; shift < 64 && take_bytes(rest, 1, &byte); shift += 7) {
        value |= (uint64_t) (byte.data[0] & 0x7f) << shift;
        if (!(byte.data[0] & 0x80)) {
            *ret = value;
            return true;
        }
    }
    return false;
}

static bool take_item(Span *rest, Item *item) {
    uint64_t key, size;
    Span skipped;

    if (!take_varint(rest, &key))
        return false;
    *item = (Item){.field = key >> 3, .bytes = {""}};
    switch (key & 7) {
    case WIRE_VARINT:
        return take_varint(rest, &item->number);
    case WIRE_BYTES:
        return take_varint(rest, &size) && take_bytes(rest, size, &item->bytes);
    case WIRE_FIXED64:
        return take_bytes(rest, 8, &skipped);
    case WIRE_FIXED32:
        return take_bytes(rest, 4, &skipped);
    default:
        return false;
    }
}

/* The last value of a field. One that is missing is zero or empty. */
static Item find(Span message, uint64_t field) {
    Item found = {.bytes = {""}}, item;

    while (take_item(&message, &item))
        if (item.field == field)
            found = item;
    return found;
}

bool trace_parse(const void *data, size_t size, Trace *ret) {
    const uint8_t *header = data;
    Span body = {data, size}, skipped;
    Item item;

    if (size < HEADER_SIZE_MIN)
        return false;

    unsigned header_size = header[0] | (unsigned) header[1] << 8;
    if (header_size < HEADER_SIZE_MIN || !take_bytes(&body, header_size, &skipped))
        return false;
    for (Span rest = body; rest.size > 0;)
        if (!take_item(&rest, &item))
            return false;

    Span context = find(body, ANY_CONTEXT).bytes;
    *ret = (Trace){
        .type = header[2] | (unsigned) header[3] << 8,
        .pid = (uint32_t) find(context, CONTEXT_PROCESS).number,
        .child = (uint32_t) find(body, CLONE_PROCESS).number,
        .wait_status = (uint32_t) find(body, EXIT_STATUS).number,
        .call = find(body, SYSCALL_NUMBER).number,
        .argument = find(body, SYSCALL_ARGUMENT).number,
        .error = find(find(body, SYSCALL_RETURN).bytes, RETURN_ERROR).number,
        .directory = find(context, CONTEXT_DIRECTORY).bytes,
        .executable = find(body, EXEC_PATH).bytes,
        .body = body,
    };
    return true;
}

void trace_append_arguments(const Trace *trace, Buffer *buffer) {
    Item item;

    for (Span rest = trace->body; take_item(&rest, &item);)
        if (item.field == EXEC_ARGUMENT) {
            buffer_append(buffer, item.bytes.data, item.bytes.size);
            buffer_append(buffer, "", 1);
        }
}
