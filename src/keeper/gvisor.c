/* Isolation=gvisor: to the host, all commands are one cgroup, which the keeper freezes and measures. Which process is
 * whose it knows from sandbox.h. gVisor has no OOM killer, so the keeper is that too. */

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "keeper/cgroup.h"
#include "keeper/init.h"
#include "keeper/sandbox.h"
#include "keeper/watch.h"
#include "keeper/witness.h"
#include "unit/usage.h"
#include "wire/sandbox.h"

#define CGROUP_SANDBOX CGROUP_COMMANDS "/" SANDBOX_CGROUP
/* Short of where the host's kernel starts to slow the sandbox down. */
#define MEMORY_SLACK (8 * MIB)
#define MEMORY_LEEWAY (112 * MIB)
/* Leaves only memory.max. */
#define MEMORY_UNBOUND (UINT64_C(1) << 50)
#define STUCK_USEC (5 * USEC_PER_SEC)
/* gVisor gives the host a dead process's memory back in its own time. */
#define RECLAIM_USEC USEC_PER_SEC
/* The gofer keeps the task's root under this name. */
#define GOFER_ROOT "root"

static struct {
    uint64_t oom_kills, spare_until, out_since, leeway;
    bool is_frozen, is_measuring, was_in_doubt;
} state;

static int open_group(Keeper *keeper, Group *group, Error *error) {
    if (!sandbox_is_traced())
        return error_set(error, ERROR_FAILED, "runsc sends no trace, without which a command cannot be limited");
    group->counters[COUNTER_CPU_USEC] = cgroup_count(keeper, NULL, COUNTER_CPU_USEC);
    group->counters[COUNTER_WRITTEN] = cgroup_count(keeper, NULL, COUNTER_WRITTEN);
    return 0;
}

static int close_group(Keeper *keeper, Group *group) {
    if (sandbox_threads(group, true) > 0)
        return -EBUSY;
    /* While its files can still be told from the next command's. */
    witness_look(keeper);
    return 0;
}

/* Once the task has ended, the sandbox goes as a whole. Until then init does the killing, and has to be thawed for it
 * unless it can wait: then the command is as good as dead, since that is the first thing that init hears. */
static int act(Keeper *keeper, const Group *group, Action action) {
    if (action == ACTION_KILL && (group || keeper->ledger.state != TASK_ENDED)) {
        sandbox_kill(keeper, group);
        if (group || !state.is_frozen)
            return 0;
        action = ACTION_THAW;
    }
    if (action == ACTION_FREEZE || action == ACTION_THAW)
        state.is_frozen = action == ACTION_FREEZE;
    return cgroup_act(keeper, NULL, action);
}

static bool is_alone(const Keeper *keeper, const Group *group) {
    return TAILQ_FIRST(&keeper->groups) == group && !TAILQ_NEXT(group, link);
}

/* What the sandbox has used since the command started. */
static uint64_t count_since(const Keeper *keeper, const Group *group, Counter counter) {
    uint64_t now = cgroup_count(keeper, NULL, counter);

    return now - MIN(now, group->counters[counter]);
}

static uint64_t count(const Keeper *keeper, const Group *group, Counter counter) {
    switch (counter) {
    case COUNTER_POPULATED:
        return sandbox_threads(group, !state.is_frozen) > 0;
    case COUNTER_THREADS:
        return sandbox_threads(group, true);
    case COUNTER_OOM_KILLS:
        return group ? group->counters[counter] : state.oom_kills;
    case COUNTER_OOMS:
        return state.oom_kills;
    case COUNTER_REFUSED_FORKS:
        return sandbox_census()->refused_forks;
    case COUNTER_FROZEN:
        return cgroup_count(keeper, NULL, counter);
    case COUNTER_CPU_USEC:
        return count_since(keeper, group, counter);
    case COUNTER_WRITTEN:
        return is_alone(keeper, group) ? count_since(keeper, group, counter) : 0;
    case COUNTER_WRITEBACK:
        return is_alone(keeper, group) ? cgroup_count(keeper, NULL, counter) : 0;
    case COUNTER_MEMORY_PEAK:
        return group->counters[counter];
    default:
        return 0;
    }
}

/* watch.c does the rest, as if a kernel had chosen it. */
static void condemn(Group *group) {
    group->counters[COUNTER_OOM_KILLS]++;
    state.oom_kills++;
    state.spare_until = now_usec(CLOCK_MONOTONIC) + RECLAIM_USEC;
}

/* The commands' own memory is a memory file of gVisor's. The rest that cannot be reclaimed is its kernel's. */
static bool is_out_of_memory(Keeper *keeper) {
    AUTO(buffer_done) Buffer text = {0};
    uint64_t limit = keeper->limits.of[LIMIT_MEMORY];
    Group *group;

    (void) file_read(KEEPER_FD_CGROUP, CGROUP_SANDBOX "/memory.stat", &text, 64 * KIB);
    uint64_t own = cgroup_parse_counter(buffer_data(&text), "shmem"), all = own;
    for (const char *const *key = (const char *[]){"anon", "kernel_stack", "pagetables", "slab_unreclaimable", NULL};
         *key; key++)
        all += cgroup_parse_counter(buffer_data(&text), *key);

    TAILQ_FOREACH (group, &keeper->groups, link)
        group->counters[COUNTER_MEMORY_PEAK] = MAX(group->counters[COUNTER_MEMORY_PEAK], own);
    return own > limit || all > limit + SANDBOX_MEMORY - MEMORY_SLACK;
}

static bool is_killing(void) {
    return sandbox_threads(NULL, true) > sandbox_threads(NULL, false);
}

/* The host's kernel slows init down with the rest, so the sandbox gets some room for as long as the killing takes. A
 * command cannot die in the middle of one huge system call, though. Rather than crawl, that one is let go on until
 * it ends, or the host kills the sandbox. */
static void set_leeway(const Keeper *keeper, bool is_out, uint64_t now) {
    state.out_since = is_out ? state.out_since ?: now : 0;

    bool is_stuck = is_out && now - state.out_since > STUCK_USEC && is_killing();
    uint64_t leeway = is_stuck ? MEMORY_UNBOUND : is_out ? MEMORY_LEEWAY : 0;
    if (leeway != state.leeway)
        (void) file_printf(KEEPER_FD_CGROUP, CGROUP_SANDBOX "/memory.high", "%" PRIu64,
                           keeper->limits.of[LIMIT_MEMORY] + SANDBOX_MEMORY + leeway);
    state.leeway = leeway;
}

static void watch(Keeper *keeper) {
    Group *first = TAILQ_FIRST(&keeper->groups);
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    if (sandbox_is_disobeying(state.is_frozen || keeper->paused))
        keeper_fail(keeper, "gVisor did not kill a command");
    if (is_killing() && state.spare_until > now)
        state.spare_until = now + RECLAIM_USEC;
    set_leeway(keeper, is_out_of_memory(keeper), now);
    if (!first || !state.out_since || now < state.spare_until || state.is_measuring)
        return;

    if (!is_alone(keeper, first)) {
        Draft draft = draft_new(MESSAGE_SIZES, 0);

        state.is_measuring = link_send(init_link(keeper, OPERATION_COMMAND), &draft) >= 0;
    } else if (sandbox_threads(first, false) > 0)
        condemn(first);
}

/* If init lies or keeps silent, the host's limit ends the whole task. */
static int receive(Keeper *keeper, const Message *message) {
    Value sizes = message_value(message, FIELD_DATA);
    Group *largest = NULL, *group;
    uint64_t most = 0;

    if (message->type != MESSAGE_SIZES || !state.is_measuring)
        return -EBADMSG;
    state.is_measuring = false;

    TAILQ_FOREACH (group, &keeper->groups, link)
        group->size = 0;
    for (size_t at = 0; at + sizeof(ProcessSize) <= sizes.size; at += sizeof(ProcessSize)) {
        ProcessSize size;

        memcpy(&size, sizes.data + at, sizeof(size));
        const Member *member = census_find(sandbox_census(), size.pid);
        TAILQ_FOREACH (group, &keeper->groups, link)
            if (member && member->handle == (uint32_t) group->handle && (group->size += size.pages) > most) {
                most = group->size;
                largest = group;
            }
    }
    /* If all are small, the hog may have gone by itself, or may keep its memory in files. Time tells. */
    bool is_large = most * (uint64_t) getpagesize() > keeper->limits.of[LIMIT_MEMORY] / 16;
    if (largest && is_out_of_memory(keeper) && (is_large || state.was_in_doubt))
        condemn(largest);
    state.was_in_doubt = !is_large && !state.was_in_doubt;
    state.spare_until = now_usec(CLOCK_MONOTONIC) + RECLAIM_USEC;
    watch_check(keeper, NULL);
    return 0;
}

/* Reading it is what makes the kernel report the next change. */
static int on_memory_event(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    char text[256];

    (void) !pread(fd, text, sizeof(text), 0);
    watch_check(userdata, NULL);
    return 0;
}

static bool strip_root(Span *names) {
    size_t size = names->size - MIN(names->size, sizeof(GOFER_ROOT));

    if (names->size < sizeof(GOFER_ROOT) || !streq(names->data + size, GOFER_ROOT) ||
        (size > 0 && names->data[size - 1]))
        return false;
    names->size = size;
    return true;
}

/* The watcher sees runsc, not the commands. What that does to the task's files it does for them; the rest is its own
 * business. The host cannot tell for which command, unless there is only one. */
static bool revise(const Keeper *keeper, Seen *seen, bool is_repeat) {
    const Group *first = TAILQ_FIRST(&keeper->groups);

    if (seen->is.kind < SIGHTING_CREATE || keeper->ledger.commands == 0 ||
        !(strip_root(&seen->texts[0]) || (seen->is.flags & SIGHTING_CUT(0))))
        return false;
    if (seen->is.kind != SIGHTING_SYMLINK)
        (void) strip_root(&seen->texts[1]);
    seen->is.process = 0;
    seen->is.handle = !is_repeat && first && is_alone(keeper, first) ? (uint32_t) first->handle : 0;
    return true;
}

static void explain_death(Keeper *keeper, Error *cause) {
    Breach breach = breach_of_limit(keeper, LIMIT_MEMORY, "memory");
    char log[300] = "";
    Job *job;

    if (cgroup_count(keeper, NULL, COUNTER_OOM_KILLS) == 0) {
        (void) !pread(KEEPER_FD_RUNTIME_LOG, log, sizeof(log) - 1, 0);
        if (log[0])
            error_format(cause, ERROR_FAILED, "runsc failed: %.*s", (int) strcspn(log, "\n"), log);
        return;
    }
    if (cgroup_count(keeper, NULL, COUNTER_OOMS) == 0)
        breach = breach_of_quota(LIMIT_MEMORY, "memory");
    breach_record(keeper, &breach, 0);
    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (job->operation == OPERATION_COMMAND)
            job_kill(job, &breach);
    error_format(cause, ERROR_FAILED, "runsc ran out of memory, and the host's kernel killed it");
}

static int start(Keeper *keeper) {
    int events = openat(KEEPER_FD_CGROUP, CGROUP_SANDBOX "/memory.events", O_RDONLY | O_CLOEXEC);

    int r = events < 0 ? -errno : sd_event_add_io(keeper->event, NULL, events, EPOLLPRI, on_memory_event, keeper);
    return r < 0 ? r : sandbox_start(keeper);
}

/* It is PID 1 of its namespace, so this returns when that is empty. */
static void finish(Keeper *keeper) {
    siginfo_t info;

    (void) syscall(SYS_pidfd_send_signal, KEEPER_FD_RUNTIME_PROCESS, SIGKILL, NULL, 0);
    (void) waitid(P_PIDFD, KEEPER_FD_RUNTIME_PROCESS, &info, WEXITED);
}

const KeeperTier gvisor_tier = {
    .process = "cordon-init",
    .start = start,
    .finish = finish,
    .open_group = open_group,
    .close_group = close_group,
    .act = act,
    .count = count,
    .cgroups = &native_cgroups,
    .measure_disk = native_measure_disk,
    .has_disk_failed = native_has_disk_failed,
    .watch = watch,
    .follow = sandbox_look,
    .revise = revise,
    .runtime = &(const RuntimeLink){"runsc", receive, explain_death},
};
