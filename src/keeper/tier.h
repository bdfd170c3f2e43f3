#pragma once

/* What the keeper does differently in each isolation tier: how it gets at the commands' processes and their disk. */

#include <sys/vfs.h>

#include "audit/scribe.h"
#include "keeper/keeper.h"

/* Without a Group, these are about all commands. */
typedef enum Action {
    ACTION_KILL,
    ACTION_FREEZE,
    ACTION_THAW,
    ACTION_KILL_TRANSFERS,
} Action;

typedef enum Counter {
    /* Of a Group, or of all commands. */
    COUNTER_POPULATED,
    COUNTER_THREADS,
    COUNTER_OOM_KILLS,
    /* Of all commands. */
    COUNTER_THREADS_PEAK,
    COUNTER_REFUSED_FORKS,
    COUNTER_OOMS, /* at the task's own limit, and not at a quota */
    COUNTER_FROZEN,
    /* Of a Group. */
    COUNTER_WRITTEN, /* to scratch, with what is dirty; pages under writeback may or may not be in it yet */
    COUNTER_WRITEBACK,
    COUNTER_CPU_USEC,
    COUNTER_MEMORY_PEAK,
    COUNTER_COUNT,
} Counter;

/* A tree of cgroups as unit/layout.h has it, wherever that is. Paths start at the unit's. */
typedef struct CgroupFiles {
    int (*read)(const Keeper *keeper, const char *path, Buffer *text, size_t limit);
    int (*write)(const Keeper *keeper, const char *path, const char *value);
    int (*make)(const Keeper *keeper, const char *path);
    int (*remove)(const Keeper *keeper, const char *path);
} CgroupFiles;

/* A second init, at KEEPER_FD_RUNTIME, that runs the commands while the first does the file calls. */
typedef struct RuntimeLink {
    const char *process;
    int (*receive)(Keeper *keeper, const Message *message); /* one that is about no job */
    void (*explain)(Keeper *keeper, Error *cause);
} RuntimeLink;

struct KeeperTier {
    const char *process; /* what KEEPER_FD_INIT_PROCESS is, in a sentence */
    bool has_outlets;    /* init can be handed a descriptor: see init/outlet.h */
    /* These may be NULL. `start` comes before the seccomp filter, and `finish` after the task's last process. */
    int (*start)(Keeper *keeper);
    void (*finish)(Keeper *keeper);
    void (*update)(Keeper *keeper); /* with keeper_update() */
    void (*watch)(Keeper *keeper);  /* before the limits are checked */
    void (*halt)(Keeper *keeper);   /* before the process is killed */
    /* Says more of why init's stream has ended. */
    void (*explain)(Keeper *keeper, Error *cause);

    int (*open_group)(Keeper *keeper, Group *group, Error *error);
    /* Fails while it has a process. */
    int (*close_group)(Keeper *keeper, Group *group);
    int (*act)(Keeper *keeper, const Group *group, Action action);
    uint64_t (*count)(const Keeper *keeper, const Group *group, Counter counter);
    const CgroupFiles *cgroups; /* if those four are the ones of cgroup.h */

    int (*measure_disk)(const Keeper *keeper, struct statfs *ret);
    bool (*has_disk_failed)(const Keeper *keeper);
    uint64_t (*scratch_device)(const Keeper *keeper); /* as the task sees it; NULL if that is the ledger's */

    /* In place of the host's watcher: hands the Scribe what has been seen, and adds to the Tally's counters. */
    void (*look)(Keeper *keeper, bool settles, Scribe *scribe, Tally *tally);
    /* Beside the host's watcher: catches up with a source of its own, and corrects or drops what the watcher saw. */
    void (*follow)(Keeper *keeper);
    bool (*revise)(const Keeper *keeper, Seen *seen, bool is_repeat);
    const RuntimeLink *runtime;
    const char *witness; /* CORDON_WITNESS of the records that `look` gives */
    uint16_t relay_port; /* see expose_take_socket() */
};

extern const KeeperTier native_tier, gvisor_tier, microvm_tier;

/* NULL if there is none. */
const KeeperTier *tier_find(const Message *spec);

static inline int tier_act(Keeper *keeper, const Group *group, Action action) {
    return keeper->tier->act(keeper, group, action);
}

static inline uint64_t tier_count(const Keeper *keeper, const Group *group, Counter counter) {
    return keeper->tier->count(keeper, group, counter);
}

static inline uint64_t tier_scratch_device(const Keeper *keeper) {
    return keeper->tier->scratch_device ? keeper->tier->scratch_device(keeper) : keeper->ledger.scratch_device;
}

/* For the tiers whose scratch the host's kernel mounts. */
extern const CgroupFiles native_cgroups;
int native_measure_disk(const Keeper *keeper, struct statfs *ret);
bool native_has_disk_failed(const Keeper *keeper);
