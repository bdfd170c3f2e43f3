#include "setup/watch.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <time.h>

#include "audit/sighting.h"
#include "base/fd.h"
#include "policy/audit-level.h"
#include "policy/limit.h"

/* The kernel keeps all of it in memory, also while the task is idle. */
#define RING_SIZE_PER_CPU (512 * KIB)
#define RING_SIZE_MAX (8 * MIB)
/* A strict task is killed at three quarters. */
#define RING_STRICT_FACTOR 4
#define RESTART_PATIENCE_USEC (15 * USEC_PER_SEC)
#define RETRY_MSEC 50

Watching watch_new(void) {
    return (Watching){.stream = stream_new(-1, 0, false)};
}

void watch_done(Watching *watching) {
    draft_done(&watching->request);
    stream_done(&watching->stream);
}

uint64_t watch_ring_size(const Message *spec) {
    Limits limits = limits_from_message(spec);
    uint64_t size = RING_SIZE_PER_CPU;

    while (size < RING_SIZE_MAX && size < RING_SIZE_PER_CPU * limits_cpu_count(&limits))
        size *= 2;
    return audit_level_of(spec) == AUDIT_LEVEL_STRICT ? size * RING_STRICT_FACTOR : size;
}

static int send_request(Watching *watching) {
    stream_done(&watching->stream);
    return watcher_ask(&watching->request, &watching->stream, &watching->cause);
}

int watch_ask(Watching *watching, const Message *spec, const char *cgroup, Error *error) {
    Name commands = name_format("%s/" CGROUP_COMMANDS, cgroup ?: "");
    struct stat status;
    int level = 0;

    if (audit_level_of(spec) == AUDIT_LEVEL_COMMANDS)
        return 0;
    if (!cgroup) {
        watching->result = -EOPNOTSUPP;
        error_format(&watching->cause, ERROR_FAILED, "the watcher cannot see into Isolation=%s",
                     message_text(spec, FIELD_ISOLATION));
        return 0;
    }
    for (const char *c = commands.text + strlen(CGROUP_MOUNT); *c; c++)
        level += *c == '/';
    if (level != SIGHTING_CGROUP_LEVEL && level != SIGHTING_CGROUP_LEVEL + 1)
        return error_set(error, ERROR_FAILED, "the watcher would not look for a task in %s", commands.text);
    if (stat(commands.text, &status) < 0)
        return error_errno(error, errno, "cannot find %s", commands.text);

    watching->request = draft_new(MESSAGE_WATCH, SIGHTING_VERSION);
    draft_copy(&watching->request, spec, FIELD_TASK);
    draft_copy(&watching->request, spec, FIELD_AUDIT);
    draft_number(&watching->request, FIELD_CGROUP, status.st_ino);
    draft_number(&watching->request, FIELD_SIZE, watch_ring_size(spec));
    watching->result = send_request(watching);
    return 0;
}

int watch_hear(Watching *watching) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + RESTART_PATIENCE_USEC;
    Message answer;

    for (int r = watching->result;; r = send_request(watching)) {
        if (r >= 0)
            r = watcher_await(&watching->stream, &answer, &watching->cause);
        if ((r != -ECONNREFUSED && r != -ECONNRESET) || now_usec(CLOCK_MONOTONIC) > deadline)
            return watching->result = r;
        (void) poll(NULL, 0, RETRY_MSEC);
    }
}

int watch_await(Watching *watching, const Message *spec, Stream *gate, int *keeper_fds, Ledger *ledger, Error *error) {
    AUTO(draft_done) Draft notice = draft_new(MESSAGE_WATCH, 0);
    int *ring = &keeper_fds[KEEPER_FD_RING], *tally = &keeper_fds[KEEPER_FD_TALLY], r = 0;
    AuditLevel level = audit_level_of(spec);

    if (level != AUDIT_LEVEL_COMMANDS)
        (void) watch_hear(watching);
    if (watching->result < 0 && level == AUDIT_LEVEL_STRICT)
        return error_set(error, ERROR_FAILED, "Audit=strict needs the watcher, but %s", watching->cause.message);

    bool is_watched = level != AUDIT_LEVEL_COMMANDS && watching->result >= 0;
    if (is_watched) {
        *ring = TAKE_FD(watching->stream.fds[WATCHER_FD_RING]);
        *tally = TAKE_FD(watching->stream.fds[WATCHER_FD_TALLY]);
        ledger->ring_size = watch_ring_size(spec);
    } else
        *ring = *tally = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (*ring < 0 || *tally < 0)
        return error_set(error, ERROR_FAILED, "the watcher's descriptors are missing");

    if (level != AUDIT_LEVEL_COMMANDS &&
        (r = stream_queue(gate, &notice, tally, is_watched && !watching->hides_senders)) >= 0)
        r = stream_flush_wait(gate, WATCHER_PATIENCE_USEC);
    return r < 0 ? error_errno(error, r, "cannot reach the gate") : 0;
}

void watch_record_absence(const Watching *watching, Journal *journal) {
    if (watching->result >= 0)
        return;

    Record record = record_new(AUDIT_LOST, "The task's programs, files and system calls go unrecorded, because %s.",
                               watching->cause.message);
    loss_add_fields(&record, LOSS_WATCHER, 0);
    journal_write(journal, &record);
}
