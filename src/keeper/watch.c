#include "keeper/watch.h"

#include "base/timer.h"
#include "keeper/group.h"
#include "keeper/health.h"
#include "keeper/job.h"
#include "keeper/witness.h"

/* A full disk raises no event, so we poll, and the other two come along. */
#define INTERVAL_USEC (250 * USEC_PER_MSEC)
#define REFUSING_LOOKS_MAX 4
/* With less than this free, the disk is full. */
#define DISK_SLACK (256 * KIB)
/* Most programs report ENOSPC and exit, which tells the caller more than a kill does. */
#define DISK_GRACE_USEC USEC_PER_SEC
/* A command that has lately written less is not to blame for a full disk. */
#define DISK_BLAME_MIN (64 * KIB)
/* The kernel's counters lag, so "lately" covers at least the last of the room. */
#define DISK_LAST_ROOM (4 * MIB)

/* Kills the group, or only tells its job. */
static void blame(Keeper *keeper, Group *group, const Breach *breach, bool kill) {
    Job *job = group ? job_find(keeper, group->handle) : NULL;

    if (job && !job->done && !job->breach.key)
        job->breach = *breach;
    if (job && kill)
        job_kill(job, breach);
    if (group && kill)
        group_kill(keeper, group);
}

static Group *largest_group(Keeper *keeper, uint64_t (*measure)(const Keeper *, const Group *), uint64_t minimum) {
    Group *largest = NULL, *group;

    TAILQ_FOREACH (group, &keeper->groups, link) {
        uint64_t size = measure(keeper, group);

        if (size >= minimum) {
            largest = group;
            minimum = size;
        }
    }
    return largest;
}

static uint64_t thread_count(const Keeper *keeper, const Group *group) {
    return tier_count(keeper, group, COUNTER_THREADS);
}

/* The kernel has chosen and killed the group already. */
static void check_memory(Keeper *keeper) {
    uint64_t kills = tier_count(keeper, NULL, COUNTER_OOM_KILLS);
    Group *group;

    if (kills <= keeper->watch.oom_kills)
        return;
    keeper->watch.oom_kills = kills;

    uint64_t ooms = tier_count(keeper, NULL, COUNTER_OOMS);
    Breach breach = ooms == keeper->watch.ooms ? breach_of_quota(LIMIT_MEMORY, "memory")
                                               : breach_of_limit(keeper, LIMIT_MEMORY, "memory");
    keeper->watch.ooms = ooms;
    TAILQ_FOREACH (group, &keeper->groups, link) {
        if (group->out_of_memory || tier_count(keeper, group, COUNTER_OOM_KILLS) == 0)
            continue;
        group->out_of_memory = true;
        breach_record(keeper, &breach, group->handle);
        blame(keeper, group, &breach, true);
    }
}

/* Whoever forked last need not be the hog. As with memory, the largest goes, unless the hog has gone by itself. Its
 * dead count against the limit until they are reaped, so a small command is blamed only if the refusals go on. */
static void check_processes(Keeper *keeper, const Job *exited) {
    uint64_t refused = tier_count(keeper, NULL, COUNTER_REFUSED_FORKS);
    Breach breach = breach_of_limit(keeper, LIMIT_PROCESSES, "processes");
    Watch *watch = &keeper->watch;

    if (!exited)
        watch->refusing_looks = refused <= watch->refused_forks ? 0 : watch->refusing_looks + 1;
    if (refused <= watch->refused_forks)
        return;
    watch->refused_forks = refused;

    bool crowded = 2 * tier_count(keeper, NULL, COUNTER_THREADS) > breach.value;
    Group *hog =
        largest_group(keeper, thread_count, watch->refusing_looks >= REFUSING_LOOKS_MAX ? 1 : MAX(breach.value / 4, 2));
    Group *group = (!hog || !crowded) && exited ? exited->group : hog;
    const Job *job = group ? job_find(keeper, group->handle) : NULL;
    uint64_t peak = tier_count(keeper, NULL, COUNTER_THREADS_PEAK);
    if (peak > 0 && peak < breach.value)
        breach = breach_of_quota(LIMIT_PROCESSES, "processes");
    if (!job || job->breach.key != breach.key)
        breach_record(keeper, &breach, group ? group->handle : 0);
    blame(keeper, group, &breach, crowded && hog);
    if (crowded && hog)
        watch->refusing_looks = 0;
}

static bool is_transferring(const Keeper *keeper) {
    const Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (!job->done && (job->operation == OPERATION_WRITE || job->operation == OPERATION_IMPORT))
            return true;
    return false;
}

static uint64_t written_lately(const Keeper *keeper, const Group *group) {
    /* At most now, less at least then. */
    uint64_t written = tier_count(keeper, group, COUNTER_WRITTEN) + tier_count(keeper, group, COUNTER_WRITEBACK);

    return written - MIN(written, group->written_before);
}

/* Its writes have to explain a fair part of the growth: fallocate() fills a disk without any. */
static Group *find_filler(Keeper *keeper) {
    uint64_t used = keeper->ledger.scratch_used, growth = used - MIN(used, keeper->watch.disk_used_before);

    return is_transferring(keeper)
               ? NULL
               : largest_group(keeper, written_lately, MAX(MIN(growth, DISK_LAST_ROOM) / 4, DISK_BLAME_MIN));
}

static void remember_writes(Keeper *keeper) {
    Group *group;

    if (keeper->watch.disk_used_before == keeper->ledger.scratch_used)
        return;
    keeper->watch.disk_used_before = keeper->ledger.scratch_used;
    TAILQ_FOREACH (group, &keeper->groups, link)
        group->written_before = tier_count(keeper, group, COUNTER_WRITTEN);
}

static void check_disk(Keeper *keeper, Job *exited) {
    Breach breach = breach_of_limit(keeper, LIMIT_SCRATCH, "disk");
    Watch *watch = &keeper->watch;
    struct statfs disk;
    Group *group;

    if (keeper->tier->measure_disk(keeper, &disk) < 0)
        return;

    uint64_t used = (disk.f_blocks - disk.f_bfree) * (uint64_t) disk.f_bsize, now = now_usec(CLOCK_MONOTONIC);
    if (used != keeper->ledger.scratch_used) {
        keeper->ledger.scratch_used = used;
        keeper_save(keeper);
    }
    if (disk.f_bavail * (uint64_t) disk.f_bsize >= DISK_LAST_ROOM && disk.f_ffree > 0)
        remember_writes(keeper);
    if (disk.f_bavail * (uint64_t) disk.f_bsize >= DISK_SLACK && disk.f_ffree > 0) {
        watch->disk_full_since = watch->disk_filler = 0;
        /* A write that asked for its room first leaves the disk as it was. */
        if (exited && exited->failed && exited->error.kind == ERROR_DISK_FULL)
            breach_record(keeper, &breach, 0);
        return;
    }

    /* Only the moment of filling up blames anyone, so that a command that starts on a full disk can clear it. */
    if (watch->disk_full_since == 0) {
        group = find_filler(keeper);
        watch->disk_full_since = now;
        watch->disk_filler = group ? group->handle : 0;
        breach_record(keeper, &breach, watch->disk_filler);
        blame(keeper, group, &breach, false);
    }
    if (exited && exited->status != 0)
        blame(keeper, exited->group, &breach, false);
    if (watch->disk_filler == 0 || now - watch->disk_full_since < DISK_GRACE_USEC)
        return;
    TAILQ_FOREACH (group, &keeper->groups, link)
        if (group->handle == watch->disk_filler)
            blame(keeper, group, &breach, true);
    watch->disk_filler = 0;
}

void watch_check(Keeper *keeper, Job *exited) {
    if (keeper->tier->watch)
        keeper->tier->watch(keeper);
    check_memory(keeper);
    check_processes(keeper, exited);
    check_disk(keeper, exited);
    health_check(keeper);
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Keeper *keeper = userdata;

    watch_check(keeper, NULL);
    groups_prune(keeper);
    keeper->watch.timer = sd_event_source_disable_unref(keeper->watch.timer);
    if (TAILQ_EMPTY(&keeper->groups))
        witness_settle(keeper);
    else {
        witness_look(keeper);
        watch_wake(keeper);
    }
    return 0;
}

void watch_wake(Keeper *keeper) {
    if (!keeper->watch.timer)
        (void) timer_set(keeper->event, &keeper->watch.timer, INTERVAL_USEC, on_timer, keeper);
}
