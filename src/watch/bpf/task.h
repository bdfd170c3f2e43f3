#pragma once

/* Finding the task and the process that the current thread belongs to, and telling the task's keeper. */

#include "audit/sighting.h"
#include "watch/bpf/kernel.h"

#define INLINE static __always_inline
/* Makes the compiler forget what it knows of a value, so that it keeps the check which the verifier needs. */
#define FORGET(variable) asm volatile("" : "+r"(variable))
#define FOLD_WAYS 4
#define FOLD_TRIES 4

/* These two have an entry for each task, under the ID of the cgroup of its commands. */
#define TASKS_MAX 8192

struct {
    __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
    __uint(max_entries, TASKS_MAX);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(__u64));
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 65536);
        });
} rings SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
    __uint(max_entries, TASKS_MAX);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(key_size, sizeof(__u64));
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_ARRAY);
            __uint(map_flags, BPF_F_MMAPABLE);
            __uint(max_entries, 1);
            __uint(key_size, sizeof(__u32));
            __uint(value_size, sizeof(Tally));
        });
} tallies SEC(".maps");

/* The kernel frees it with its thread. */
typedef struct Thread {
    __u64 has_executed; /* so `process` is its own number, and not an ancestor's */
    __u32 process, parent, handle;
    /* What the file operation that is under way has shown so far. */
    __u64 mount, link_source, link_target;
} Thread;

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, Thread);
} threads SEC(".maps");

typedef struct Actor {
    __u64 cgroup;
    Tally *tally;
    Thread *thread;
} Actor;

INLINE void count_overrun(Tally *tally) {
    __sync_fetch_and_add(&tally->overruns, 1);
    if (tally->strict) {
        tally->halted = 1;
        bpf_send_signal(SIGKILL);
    }
}

/* A command's cgroup is named after its handle. */
static __noinline __u32 read_handle(__u32 level) {
    struct cgroup *own = BPF_CORE_READ((struct task_struct *) bpf_get_current_task(), cgroups, dfl_cgrp), *command = 0;
    char name[12] = {0};
    __u32 handle = 0;

    bpf_probe_read_kernel(&command, sizeof(command),
                          (char *) own + bpf_core_field_offset(struct cgroup, ancestors) +
                              (level + 1) * sizeof(command));
    bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(command, kn, name));
    for (unsigned i = 0; i < sizeof(name) && name[i]; i++)
        handle = handle * 10 + (__u32) (name[i] - '0');
    return handle;
}

INLINE void *find_tallies(Actor *actor, __u32 level) {
    actor->cgroup = bpf_get_current_ancestor_cgroup_id((int) level);
    return actor->cgroup ? bpf_map_lookup_elem(&tallies, &actor->cgroup) : NULL;
}

/* Every process of the host passes through here, and all but a task's leave after two look-ups at most. */
INLINE bool find_actor(Actor *actor) {
    __u32 zero = 0, level = SIGHTING_CGROUP_LEVEL;

    void *map = find_tallies(actor, level);
    /* The tasks of a Slurm job have one more slice above them. */
    if (!map && actor->cgroup)
        map = find_tallies(actor, ++level);
    if (!map || !(actor->tally = bpf_map_lookup_elem(map, &zero)))
        return false;

    actor->thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!actor->thread) {
        count_overrun(actor->tally);
        return false;
    }
    if (actor->thread->handle == 0)
        actor->thread->handle = read_handle(level);
    if (actor->tally->halted)
        bpf_send_signal(SIGKILL);
    return true;
}

INLINE void sighting_begin(Sighting *sighting, const Actor *actor, __u16 kind) {
    *sighting = (Sighting){
        .time = bpf_ktime_get_ns(), .kind = kind, .process = actor->thread->process, .handle = actor->thread->handle};
}

/* A lost Sighting takes with it the repeats of the one that it displaced. */
INLINE __u64 records_in(const Sighting *sighting) {
    return FOLD_REPEATS(sighting->displaced) ? 2 : 1;
}

/* Past its budget, a task cannot make its keeper work. */
INLINE bool is_withheld(const Actor *actor, const Sighting *sighting, int topic) {
    if (!actor->tally->muted[topic])
        return false;
    __sync_fetch_and_add(&actor->tally->withheld, records_in(sighting));
    return true;
}

/* The keeper looks by itself a few times a second, and is woken only when the ring begins to fill. */
INLINE __u64 wakeup_for(void *ring, Tally *tally, __u64 size) {
    __u64 used = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + size, room = bpf_ringbuf_query(ring, BPF_RB_RING_SIZE);

    if (tally->strict && used > room - room / 4) {
        tally->halted = 1;
        bpf_send_signal(SIGKILL);
    }
    return used > room / 16 ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;
}

INLINE void sighting_send(const Actor *actor, Sighting *sighting, __u64 size) {
    void *ring = bpf_map_lookup_elem(&rings, &actor->cgroup);

    if (ring && bpf_ringbuf_output(ring, sighting, size, wakeup_for(ring, actor->tally, size)) == 0)
        return;
    if (records_in(sighting) > 1)
        count_overrun(actor->tally);
    count_overrun(actor->tally);
}

INLINE __u64 mix(__u64 hash, __u64 value) {
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
    return hash ^ hash >> 32;
}

/* The seed keeps a task from finding two deeds that pass for one. */
INLINE __u64 fold_hash(const Actor *actor, __u64 what) {
    return mix(mix(actor->tally->seed, (__u64) actor->thread->handle << 32 | actor->thread->process), what);
}

INLINE __u64 fold_tag(__u64 hash) {
    return FOLD_TAG(hash) | 1ULL << 63;
}

INLINE __u64 fold_slot(__u64 hash, __u64 way) {
    __u64 slot = hash * FOLD_WAYS + way % FOLD_WAYS;

    FORGET(slot);
    return slot % FOLD_SLOTS;
}

/* Counts it, if the same was done before. */
static __noinline bool fold_repeat(Tally *tally, __u64 hash) {
    for (__u64 way = 0; way < FOLD_WAYS; way++) {
        __u64 *slot = &tally->folds[fold_slot(hash, way)];

        for (int try = 0; try < FOLD_TRIES; try++) {
            __u64 word = *(volatile __u64 *) slot;

            if (FOLD_TAG(word) != fold_tag(hash) || FOLD_REPEATS(word + 1) == 0)
                break;
            if ((word & FOLD_SILENT) || __sync_val_compare_and_swap(slot, word, word + 1) == word)
                return true;
        }
    }
    return false;
}

/* Takes a slot for the repeats to come. */
static __noinline int fold_begin(Tally *tally, __u64 hash, __u64 silent, Sighting *sighting) {
    __u64 chosen = bpf_get_prandom_u32();

    for (__u64 way = 0; way < FOLD_WAYS; way++) {
        __u64 word = tally->folds[fold_slot(hash, way)];

        if (word == 0 || FOLD_TAG(word) == fold_tag(hash)) {
            chosen = way;
            break;
        }
    }
    chosen = fold_slot(hash, chosen);
    sighting->flags |= SIGHTING_FOLDS;
    sighting->slot = (__u16) chosen;
    sighting->fold = fold_tag(hash) | silent;
    sighting->displaced = __sync_lock_test_and_set(&tally->folds[chosen], sighting->fold);
    return 0;
}
