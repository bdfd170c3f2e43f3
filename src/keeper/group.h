#pragma once

/* A command and all that it started, as one cgroup. It outlives the command for as long as a background child does. */

#include "keeper/keeper.h"

struct Group {
    uint64_t handle;
    char cgroup[64];
    uint64_t written_before; /* the last look at the disk */
    bool out_of_memory;      /* and that has been reported */
    TAILQ_ENTRY(Group) link;
};

int group_new(Keeper *keeper, uint64_t handle, Group **ret, Error *error);
void group_free(Keeper *keeper, Group *group);
/* Frees the groups that have neither a running job nor a process. */
void groups_prune(Keeper *keeper);

void group_kill(const Group *group);
bool group_is_empty(const Group *group);
/* See cgroup_counter(). */
uint64_t group_counter(const Group *group, const char *file, const char *key);
uint64_t group_thread_count(const Keeper *keeper, const Group *group);
/* To scratch, including what is dirty. Pages under writeback may or may not be in the count yet. */
uint64_t group_bytes_written(const Keeper *keeper, const Group *group);
