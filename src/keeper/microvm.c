/* Isolation=microvm: the commands' cgroups, their disk and their watcher are in the guest, where cordon-guest acts for
 * us. A guest that has been taken over can lie about them all. What still holds then is the host's: QEMU's cgroup, its
 * freezer, and the task's clocks. */

#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/text.h"
#include "base/timer.h"
#include "keeper/cgroup.h"
#include "keeper/guest.h"
#include "keeper/job.h"
#include "keeper/witness.h"
#include "machine/plan.h"

/* For all the calls of one turn of the event loop. It is less than systemd gives a task to stop. */
#define PATIENCE_USEC (30 * USEC_PER_SEC)
/* How long the machine runs on after a call. When the task has ended, its commands need time to die. */
#define FROZEN_WAKEFUL_USEC (2 * USEC_PER_SEC)
#define ENDED_WAKEFUL_USEC (10 * USEC_PER_SEC)
/* The guest decides when a file call ends. One that takes longer goes on at the thaw. */
#define FILE_CALL_WAKEFUL_USEC (10 * USEC_PER_MINUTE)
#define LOOKS_MAX (2 * GUEST_BACKLOG_MAX / GUEST_DATA_MAX)
#define CONSOLE_KEPT (2 * KIB)
#define CONSOLE_MAX MIB
#define LAST_WORDS_MAX 300

static struct {
    Keeper *keeper;
    GuestLine line;
    uint64_t turn, waited; /* for the guest, in that turn */
    GuestDisk disk;        /* as it was last seen */
    sd_event_source *console, *drowsing;
    Buffer said;
    uint64_t said_total;
    bool is_asleep;    /* frozen on the host */
    bool is_unwatched; /* from now on */
} machine;

static void set_asleep(bool asleep) {
    if (asleep != machine.is_asleep &&
        file_printf(KEEPER_FD_CGROUP, CGROUP_PAYLOAD "/cgroup.freeze", "%d", asleep) >= 0)
        machine.is_asleep = asleep;
}

static bool should_be_still(const Keeper *keeper) {
    return keeper->ledger.state == TASK_FROZEN || (keeper->ledger.state == TASK_ENDED && !keeper->closing);
}

/* The guest has frozen or killed the commands, and runs on so that files can be read. When nobody does, the host
 * freezes it all. */
static int on_drowsy(sd_event_source *source, uint64_t now, void *userdata) {
    Keeper *keeper = userdata;
    bool is_busy = false;
    const Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        is_busy |= !job->done && job->operation != OPERATION_COMMAND && now < job->started + FILE_CALL_WAKEFUL_USEC;
    if (is_busy && should_be_still(keeper) &&
        timer_set(keeper->event, &machine.drowsing, FROZEN_WAKEFUL_USEC, on_drowsy, keeper) >= 0)
        return 0;
    machine.drowsing = sd_event_source_disable_unref(machine.drowsing);
    witness_settle(keeper);
    set_asleep(should_be_still(keeper));
    return 0;
}

static void wake(Keeper *keeper) {
    set_asleep(false);
    if (should_be_still(keeper) && !machine.drowsing)
        (void) timer_set(keeper->event, &machine.drowsing,
                         keeper->ledger.state == TASK_FROZEN ? FROZEN_WAKEFUL_USEC : ENDED_WAKEFUL_USEC, on_drowsy,
                         keeper);
}

/* Its end then comes to us as that of init's stream. */
static int check_line(int r) {
    machine.line.fault = machine.line.fault ?: r == -EBADMSG ? r : 0;
    if (machine.line.fault)
        (void) syscall(SYS_pidfd_send_signal, KEEPER_FD_INIT_PROCESS, SIGKILL, NULL, 0);
    return r;
}

/* Only a call that changes something wakes a sleeping machine. */
static int call(const Keeper *keeper, GuestCall kind, const char *path, const void *data, size_t size, Message *ret) {
    uint64_t turn = 0, began = now_usec(CLOCK_MONOTONIC);

    if (kind == GUEST_WRITE || kind == GUEST_MAKE || kind == GUEST_HALT)
        wake(machine.keeper);
    if (!keeper->ready || !keeper->init || machine.is_asleep)
        return -ENOTCONN;
    (void) sd_event_get_iteration(keeper->event, &turn);
    if (turn != machine.turn)
        machine.waited = 0;
    machine.turn = turn;

    uint64_t deadline = began + PATIENCE_USEC - MIN(machine.waited, PATIENCE_USEC);
    int r = guest_line_call(&machine.line, kind, path, data, size, deadline, ret);
    machine.waited += now_usec(CLOCK_MONOTONIC) - began;
    return check_line(r);
}

static int read_file(const Keeper *keeper, const char *path, Buffer *text, size_t limit) {
    Message answer;

    int r = call(keeper, GUEST_READ, path, NULL, 0, &answer);
    if (r < 0)
        return r;

    Value value = message_value(&answer, FIELD_DATA);
    buffer_append(text, value.data ?: "", MIN(value.size, limit));
    return 0;
}

static int write_file(const Keeper *keeper, const char *path, const char *value) {
    int r = call(keeper, GUEST_WRITE, path, value, strlen(value), &(Message){0});

    /* A guest has no say in whether it is frozen or killed. */
    return r < 0 && r != -ENOTCONN && strstr(path, "/cgroup.") ? check_line(-EBADMSG) : r;
}

static int make_cgroup(const Keeper *keeper, const char *path) {
    return call(keeper, GUEST_MAKE, path, NULL, 0, &(Message){0});
}

static int remove_cgroup(const Keeper *keeper, const char *path) {
    return call(keeper, GUEST_REMOVE, path, NULL, 0, &(Message){0});
}

static int measure_disk(const Keeper *keeper, struct statfs *ret) {
    Message answer;
    GuestDisk disk;

    int r = call(keeper, GUEST_DISK, NULL, NULL, 0, &answer) ?: check_line(guest_parse_disk(&answer, &disk));
    if (r < 0)
        return r;
    machine.disk = disk;
    *ret = (struct statfs){.f_bsize = (long) disk.block_size,
                           .f_blocks = disk.blocks,
                           .f_bfree = disk.free,
                           .f_bavail = disk.available,
                           .f_ffree = disk.free_inodes};
    return 0;
}

static bool has_disk_failed(const Keeper *keeper) {
    return machine.disk.faults > 0;
}

static uint64_t scratch_device(const Keeper *keeper) {
    if (machine.disk.device == 0)
        (void) measure_disk(keeper, &(struct statfs){0});
    return machine.disk.device;
}

static void count_threads(Keeper *keeper) {
    uint64_t threads = MIN(tier_count(keeper, NULL, COUNTER_THREADS), keeper->limits.of[LIMIT_PROCESSES]);

    if (machine.is_asleep || threads == keeper->ledger.guest_threads)
        return;
    keeper->ledger.guest_threads = threads;
    keeper_save(keeper);
}

static void stop_looking(Keeper *keeper, const char *cause) {
    Record record =
        record_new(AUDIT_LOST, "The task's programs, files and system calls may go unrecorded, because %.300s.", cause);

    machine.is_unwatched = true;
    loss_add_fields(&record, LOSS_WATCHER, 0);
    journal_write(keeper->journal, &record);
}

/* Returns 1 if the guest has more. */
static int look_once(Keeper *keeper, const GuestLook *wish, Scribe *scribe, Tally *tally) {
    GuestTally taken;
    Message answer;
    bool settles;

    int r = call(keeper, GUEST_LOOK, NULL, wish, sizeof(*wish), &answer);
    if (r == -ENODEV)
        stop_looking(keeper, message_text(&answer, FIELD_MESSAGE) ?: "the guest has no watcher");
    if (r < 0 || (r = check_line(guest_parse_tally(&answer, &taken, &settles))) < 0)
        return r;

    scribe->epoch = now_usec(CLOCK_REALTIME) - taken.now_usec;
    FIELD_FOREACH (value, &answer)
        if (value.field == FIELD_ENTRY)
            scribe_take(value.data, value.size, scribe);
    if (settles)
        scribe_settle(scribe, taken.folds, taken.now_usec);
    tally->skips |= taken.skips;
    tally->overruns += taken.overruns;
    tally->withheld += taken.withheld;
    return message_flag(&answer, FIELD_RUNNING);
}

static void look(Keeper *keeper, bool settles, Scribe *scribe, Tally *tally) {
    GuestLook wish = {settles};

    memcpy(wish.muted, tally->muted, sizeof(wish.muted));
    for (uint64_t i = 0; i < LOOKS_MAX && !machine.is_unwatched && look_once(keeper, &wish, scribe, tally) > 0; i++)
        continue;
}

/* What the guest still holds would go with it: its last sightings, and its volumes' dirty pages. */
static void halt(Keeper *keeper) {
    bool has_volumes = message_text(&keeper->spec.message, FIELD_VOLUME);

    set_asleep(false);
    if (keeper->ready && has_volumes && call(keeper, GUEST_HALT, NULL, NULL, 0, &(Message){0}) < 0)
        log_warning("The guest did not write its volumes out, so their latest changes may be lost.");
    witness_settle(keeper);
    if (keeper->witness && !machine.is_unwatched && !TAILQ_EMPTY(&keeper->groups) &&
        (!keeper->init || machine.line.fault))
        stop_looking(keeper, "the virtual machine ended before it had passed on the last");
    machine.is_unwatched = true;
    keeper->ledger.guest_threads = 0;
}

/* Returns whether there may be more. */
static bool read_console(void) {
    ssize_t n = machine.said_total < CONSOLE_MAX ? fd_read_some(KEEPER_FD_RUNTIME_LOG, &machine.said, 4 * KIB) : 0;

    machine.said_total += (uint64_t) MAX(n, 0);
    buffer_consume(&machine.said, machine.said.size - MIN(machine.said.size, CONSOLE_KEPT));
    if (n == 0 || (n < 0 && n != -EAGAIN)) {
        machine.console = sd_event_source_disable_unref(machine.console);
        (void) shutdown(KEEPER_FD_RUNTIME_LOG, SHUT_RDWR);
    }
    return n > 0;
}

static int on_console(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    (void) read_console();
    return 0;
}

/* Until it is ready, the console has only the words of QEMU, the kernel and cordon. Later it may have the task's. */
static void explain(Keeper *keeper, Error *cause) {
    AUTO(buffer_done) Buffer words = {0};

    if (machine.line.fault == -ETIMEDOUT)
        error_format(cause, ERROR_FAILED, "the virtual machine did not answer for 30s");
    else if (machine.line.fault == -EBADMSG || machine.line.fault == -EMSGSIZE)
        error_format(cause, ERROR_FAILED, "the virtual machine broke the protocol");
    while (!keeper->ready && read_console())
        continue;
    if (keeper->ready || machine.said.size == 0)
        return;

    const char *said = buffer_data(&machine.said), *panic = strstr(said, "Kernel panic");
    size_t size = MIN(machine.said.size, LAST_WORDS_MAX);
    log_warning("The end of the virtual machine's console: %s", said);
    text_append_escaped(&words, panic ?: said + machine.said.size - size, panic ? strcspn(panic, "\r\n") : size);
    error_format(cause, ERROR_FAILED, "the virtual machine did not boot: %s", buffer_data(&words));
}

static int start(Keeper *keeper) {
    machine.keeper = keeper;
    machine.line = guest_line_new(KEEPER_FD_RUNTIME);
    return fd_set_nonblocking(KEEPER_FD_RUNTIME_LOG)
               ?: sd_event_add_io(keeper->event, &machine.console, KEEPER_FD_RUNTIME_LOG, EPOLLIN, on_console, keeper);
}

const KeeperTier microvm_tier = {
    .process = "the virtual machine",
    .start = start,
    .update = wake,
    .watch = count_threads,
    .halt = halt,
    .explain = explain,
    .open_group = cgroup_open_group,
    .close_group = cgroup_close_group,
    .act = cgroup_act,
    .count = cgroup_count,
    .cgroups = &(const CgroupFiles){read_file, write_file, make_cgroup, remove_cgroup},
    .measure_disk = measure_disk,
    .has_disk_failed = has_disk_failed,
    .scratch_device = scratch_device,
    .look = look,
    .witness = "guest",
    .relay_port = MACHINE_VISIT_PORT,
};
