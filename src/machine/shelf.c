#include "machine/shelf.h"

#include <endian.h>

#include "machine/plan.h"

#define NBD_OLD_HANDSHAKE UINT64_C(0x00420281861253)
#define NBD_FLAGS_READ_ONLY 3
#define NBD_REQUEST 0x25609513
#define NBD_REPLY 0x67446698
#define NBD_READ 0
#define NBD_DISCONNECT 2

typedef struct __attribute__((packed)) Request {
    uint32_t magic;
    uint16_t flags, type;
    uint64_t cookie, offset;
    uint32_t length;
} Request;

typedef struct Reply {
    uint32_t magic, error;
    uint64_t cookie;
} Reply;

_Static_assert(sizeof(Request) == SHELF_REQUEST_SIZE && sizeof(Reply) == 16, "the structures have no padding");

void shelf_greet(size_t count, Buffer *out) {
    struct {
        char magic[8];
        uint64_t style, size;
        uint32_t flags;
        char reserved[124];
    } greeting = {"", htobe64(NBD_OLD_HANDSHAKE), htobe64(count * SLOT_SIZE), htobe32(NBD_FLAGS_READ_ONLY)};

    memcpy(greeting.magic, "NBDMAGIC", sizeof(greeting.magic));
    buffer_append(out, &greeting, sizeof(greeting));
}

int shelf_answer(Slot *slots, size_t count, const char bytes[static SHELF_REQUEST_SIZE], Buffer *out) {
    Request request;

    memcpy(&request, bytes, sizeof(request));
    uint64_t slot = be64toh(request.offset) / SLOT_SIZE, offset = be64toh(request.offset) % SLOT_SIZE;
    size_t size = be32toh(request.length);
    if (be32toh(request.magic) != NBD_REQUEST || be16toh(request.type) != NBD_READ || size > SHELF_READ_MAX)
        return be16toh(request.type) == NBD_DISCONNECT ? -ESHUTDOWN : -EBADMSG;

    char *room = buffer_reserve(out, sizeof(Reply) + size);
    if (!room)
        return -ENOMEM;

    bool failed =
        slot >= count || offset + size > SLOT_SIZE || slot_read(&slots[slot], offset, room + sizeof(Reply), size) < 0;
    memcpy(room, &(Reply){htobe32(NBD_REPLY), htobe32(failed ? EIO : 0), request.cookie}, sizeof(Reply));
    buffer_commit(out, sizeof(Reply) + (failed ? 0 : size));
    return 0;
}
