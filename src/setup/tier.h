#pragma once

/* The steps of setup that differ between isolation tiers. Cgroups, network, gate and records are the same for all. */

#include <sys/socket.h>

#include "policy/tier.h"
#include "setup/privilege.h"
#include "setup/watch.h"
#include "unit/layout.h"

/* Of a Setup's `handed`. */
#define HANDED_MAX 16

typedef struct Setup {
    Spec spec;
    const struct SetupTier *tier;
    Limits limits;
    Name cgroup;
    int runtime; /* the directory, which the stage hides */
    User user;
    struct ucred gate;
    Ledger ledger;
    Watching watching;
    int keeper_fds[KEEPER_FD_COUNT];
    /* What the tier's `become` needs. It gets them from INIT_FD_KEEPER + 1 on, and no other descriptor. */
    int handed[HANDED_MAX];
    size_t handed_count;
} Setup;

typedef struct SetupTier {
    /* On the open stage: scratch, the ledger's scratch_device, both roots, KEEPER_FD_SCRATCH and KEEPER_FD_HEALTH. */
    int (*build)(Setup *setup, Error *error);
    /* The rest, once the gate's certificate is in the task's root. It may set the KEEPER_FD_RUNTIME ones. */
    int (*finish)(Setup *setup, Error *error);
    /* As PID 1 of new PID, mount, IPC and UTS namespaces, with the keeper at INIT_FD_KEEPER: drops privilege, and runs
     * cordon-init or its runtime. Returns only if that fails. */
    int (*become)(const Setup *setup, Error *error);
    bool is_watched; /* by the host's watcher; if not, the keeper answers for those records */
} SetupTier;

extern const SetupTier native_tier, gvisor_tier, microvm_tier;

int tier_find(const Message *spec, const SetupTier **ret, Error *error);

/* For the tiers whose files the host's kernel mounts: their `build`, and the start of their `finish`. */
int native_build(Setup *setup, Error *error);
int native_attach(Setup *setup, Error *error);
