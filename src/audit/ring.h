#pragma once

/* The reading end of a BPF ring buffer, which takes two mappings and no library. */

#include "base/buffer.h"

typedef struct Ring {
    uint64_t *consumed;
    const uint64_t *produced;
    const char *data;
    size_t size;   /* a power of two */
    Buffer joined; /* a sample that goes round the end */
} Ring;

int ring_map(Ring *ring, int fd, size_t size);
void ring_done(Ring *ring);

typedef void RingHandler(const void *sample, size_t size, void *userdata);
/* Hands over what the ring holds now, and nothing that comes later. Returns false if the next sample is unfinished. */
bool ring_drain(Ring *ring, RingHandler *handler, void *userdata);
