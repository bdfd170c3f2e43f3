#pragma once

/* A command and all that it started. It outlives the command for as long as a background child does. */

#include "keeper/tier.h"

struct Group {
    uint64_t handle;
    uint64_t written_before;                /* the last look at the disk */
    bool out_of_memory;                     /* and that has been reported */
    uint64_t counters[COUNTER_COUNT], size; /* for a tier without cgroups to keep */
    TAILQ_ENTRY(Group) link;
};

int group_new(Keeper *keeper, uint64_t handle, Group **ret, Error *error);
/* Frees the groups that have neither a running job nor a process. */
void groups_prune(Keeper *keeper);

void group_kill(Keeper *keeper, const Group *group);
bool group_is_empty(const Keeper *keeper, const Group *group);
