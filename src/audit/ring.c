#include "audit/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/mman.h>
#include <unistd.h>

int ring_map(Ring *ring, int fd, size_t size) {
    size_t page = (size_t) getpagesize();

    void *consumed = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (consumed == MAP_FAILED)
        return -errno;
    /* The kernel offers the data twice in a row, which would count twice in what the keeper seems to use. */
    void *produced = mmap(NULL, page + size, PROT_READ, MAP_SHARED, fd, (off_t) page);
    if (produced == MAP_FAILED) {
        int r = -errno;

        munmap(consumed, page);
        return r;
    }
    *ring = (Ring){consumed, produced, (const char *) produced + page, size};
    return 0;
}

void ring_done(Ring *ring) {
    buffer_done(&ring->joined);
}

bool ring_drain(Ring *ring, RingHandler *handler, void *userdata) {
    uint64_t at = *ring->consumed, end = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);

    while (at < end) {
        uint32_t header = __atomic_load_n((const uint32_t *) (ring->data + at % ring->size), __ATOMIC_ACQUIRE);
        if (header & BPF_RINGBUF_BUSY_BIT)
            return false;

        size_t size = header & ~(uint32_t) BPF_RINGBUF_DISCARD_BIT, start = (at + BPF_RINGBUF_HDR_SZ) % ring->size;
        size_t first = MIN(size, ring->size - start);
        if (size == header && first == size)
            handler(ring->data + start, size, userdata);
        else if (size == header) {
            buffer_append(&ring->joined, ring->data + start, first);
            buffer_append(&ring->joined, ring->data, MIN(size - first, ring->size));
            handler(buffer_data(&ring->joined), ring->joined.size, userdata);
            buffer_done(&ring->joined);
        }
        at += (BPF_RINGBUF_HDR_SZ + size + 7) / 8 * 8;
        __atomic_store_n(ring->consumed, at, __ATOMIC_RELEASE);
    }
    return true;
}
