#pragma once

/* This build's BPF programs: loaded, attached and pinned, or found pinned by an earlier cordon-watch. */

#include "unit/watcher.h"

#define PROGRAMS_MAX 32

typedef struct Programs {
    Name directory;
    bool is_open;
    int rings, tallies;
    int fds[PROGRAMS_MAX];
    size_t count;
} Programs;

Programs programs_new(void);
/* Does nothing if they are open. */
int programs_open(Programs *programs, Error *error);
/* They stay attached. */
void programs_close(Programs *programs);
/* How often the kernel has left one out because the processor was in the middle of it. */
uint64_t programs_count_skips(const Programs *programs);
/* Detaches the programs of every build that has no task, other than `kept`, which may be NULL. */
void programs_remove_unused(const Programs *kept);
