#pragma once

/* The keeper's line to cordon-guest. A call blocks, so that the rest of the keeper can treat the guest's cgroups as it
 * treats the host's. The guest is not trusted: it has a bounded time and size for its answers, and one that is late or
 * malformed ends the machine. */

#include "machine/call.h"
#include "wire/stream.h"

typedef struct GuestLine {
    Stream stream;
    uint64_t last_call;
    int fault; /* after which there are no more calls */
} GuestLine;

/* Takes over the socket. */
GuestLine guest_line_new(int fd);
/* Gives the guest's errno, or the line's fault. The answer lasts until the next call. `path` may be NULL. */
int guest_line_call(GuestLine *line, GuestCall call, const char *path, const void *data, size_t size, uint64_t deadline,
                    Message *ret);

/* What is made of the answers. A GuestTally that has no folds gets zeros. */
int guest_parse_disk(const Message *answer, GuestDisk *ret);
int guest_parse_tally(const Message *answer, GuestTally *ret, bool *ret_settles);
