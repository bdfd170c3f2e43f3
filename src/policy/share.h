#pragma once

/* Whether one more task fits in an owner's share of the host, and in the host. cordond gathers the figures. */

#include "policy/settings.h"

/* X(resource, its key on the bus, quantity) */
#define RESOURCES(X) \
    X(RUNNING, "running", COUNT) \
    X(MEMORY, "memory", SIZE) \
    X(MEMORY_COMMIT, "memory_commit", SIZE) \
    X(PROCESSES, "tasks", COUNT) \
    X(SCRATCH, "scratch", SIZE) \
    X(USERS, "dynamic_users", COUNT)

typedef enum Resource {
#define X(resource, key, quantity) RESOURCE_##resource,
    RESOURCES(X)
#undef X
    RESOURCE_COUNT,
} Resource;

extern const char *const resource_keys[RESOURCE_COUNT];

typedef struct Amounts {
    uint64_t of[RESOURCE_COUNT];
} Amounts;

void amounts_add(Amounts *sum, const Amounts *more);

typedef struct Share {
    Amounts ceiling, used;
    Amounts leaving; /* the part of `used` that belongs to tasks on their way out */
    Amounts pooled;  /* and the part that belongs to pools, which make way */
} Share;

/* What is used, but not by pools. */
uint64_t share_taken(const Share *share, Resource resource);
/* The host's memory and processes have their ceilings on cordon.slice, and are unlimited here. */
Amounts share_ceiling(const Settings *settings, SettingScope scope);

/* Worse as it goes. */
typedef enum Fit {
    FIT_NOW,
    FIT_SOON,  /* once what is starting or leaving has settled */
    FIT_LATER, /* if other tasks end */
    FIT_NEVER,
} Fit;

/* Unless it fits now, the Error says why not. Of the host it tells only the ceiling, since the rest is other owners'.
 */
Fit share_fit(const Share *share, SettingScope scope, const Amounts *wanted, Error *error);

typedef struct Room {
    uint64_t spare;    /* on the disk, above DiskReserve= */
    uint64_t promised; /* to tasks that may not have reserved it yet */
    uint64_t leaving, held;
    bool overcommit;
} Room;

Fit room_fit(const Room *room, uint64_t size);
