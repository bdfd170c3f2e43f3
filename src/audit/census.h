#pragma once

/* The processes in gVisor's sandbox and the command that each belongs to, kept from the trace of its kernel. It takes
 * the place of cgroups there, and yields the Sightings of programs. */

#include "audit/trace.h"

#define CENSUS_MAX 65536

typedef struct Member {
    uint32_t pid, handle, threads;
    uint32_t process, parent; /* as in a Sighting */
    bool has_executed;
    /* Both are its owner's, and a child starts with its parent's `doomed_at`. */
    uint64_t doomed_at;
    bool is_told;
} Member;

typedef struct Census {
    void (*sink)(Seen *seen, void *userdata);
    void *userdata;
    Member *members;
    size_t count;
    uint32_t next_handle, processes;
    uint64_t refused_forks;
    uint64_t described; /* execs that have been described and have yet to return */
    uint64_t lost;      /* records that it could not make, for its owner to report and reset */
} Census;

void census_done(Census *census);
/* Takes one message of the trace. After an error the Census is not to be relied on. */
int census_take(Census *census, const void *data, size_t size);
/* NULL if there is none. */
Member *census_find(const Census *census, uint32_t pid);
