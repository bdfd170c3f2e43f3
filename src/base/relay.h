#pragma once

/* Moves bytes from one pipe to another without copying them.
 *
 * They go by way of a pipe of its own, because splice() holds the lock of one pipe while it waits for the other's. With
 * a single step, whoever has one of the two could hang those who use the other, past any signal. */

#include <sys/types.h>

#include "base/buffer.h"

typedef struct Relay {
    int pipe[2];
    size_t held;
} Relay;
#define RELAY_NONE ((Relay){.pipe = {-1, -1}})

/* Also enlarges `from`, as far as the kernel allows. */
int relay_open(Relay *relay, int from);
void relay_done(Relay *relay);

/* As read() and write(), with errno. Each blocks if that descriptor does. Fill only one that holds nothing. */
ssize_t relay_fill(Relay *relay, int from);
ssize_t relay_drain(Relay *relay, int to);
/* Appends what it holds, and then what `from` holds at this moment. */
int relay_take_rest(Relay *relay, int from, Buffer *buffer);
