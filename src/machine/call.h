#pragma once

/* The keeper's calls to cordon-guest. Each is a MESSAGE_GUEST with an OPERATION, and is answered before the next by a
 * MESSAGE_REPLY of the same ID, with an errno as its STATUS. The guest never speaks unasked. */

#include "audit/sighting.h"
#include "base/macro.h"

typedef enum GuestCall {
    /* On a PATH below the task's cgroup, with its DATA. */
    GUEST_READ,
    GUEST_WRITE,
    GUEST_MAKE,
    GUEST_REMOVE,
    GUEST_DISK, /* gives a GuestDisk */
    /* Takes a GuestLook. Gives each sighting as an ENTRY, and then a GuestTally; with RUNNING, there is more. */
    GUEST_LOOK,
    GUEST_HALT, /* ends the task's processes, and writes its volumes out */
    GUEST_CALL_COUNT,
} GuestCall;

#define GUEST_REQUEST_MAX (4 * KIB)
#define GUEST_DATA_MAX (1 * MIB)
#define GUEST_ANSWER_MAX (2 * MIB)
/* Of sightings that the keeper has not fetched. */
#define GUEST_BACKLOG_MAX (16 * MIB)

typedef struct GuestDisk {
    uint64_t device, block_size, blocks, free, available, free_inodes, faults;
} GuestDisk;

typedef struct GuestLook {
    uint64_t settles, muted[TOPIC_COUNT];
} GuestLook;

/* What the guest has taken out of its Tally. The folds are left off unless it settles. */
typedef struct GuestTally {
    uint64_t now_usec; /* on the clock of its sightings */
    uint64_t skips, overruns, withheld;
    __u64 folds[FOLD_SLOTS];
} GuestTally;
