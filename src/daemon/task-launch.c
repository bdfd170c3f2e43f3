/* From the queue to a keeper that is ready to be claimed. */

#include <sys/socket.h>
#include <sys/statvfs.h>
#include <time.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/timer.h"
#include "daemon/account.h"
#include "daemon/systemd.h"
#include "daemon/task.h"

/* Options up to this size cost a task a few pages of /run, which the limits on the number of tasks bound. */
#define OPTIONS_SIZE_FREE (16 * KIB)

void task_fail(Task *task, const char *cause) {
    task_note_failure(task, "%s", cause);
    systemd_stop_task(task->manager->bus, task->spec.id);
    task_leave(task);
}

void task_refuse(Task *task, const Error *error) {
    (void) caller_refuse(task->creation, error);
    task->creation = sd_bus_message_unref(task->creation);
    if (task->phase == PHASE_QUEUED)
        task_free(task);
    else
        task_fail(task, error->message);
}

void task_check_ready(Task *task) {
    if (task->phase != PHASE_STARTING || !task->built || task->keeper || gate_is_behind(&task->gate) ||
        task->ticket.account->limiting)
        return;

    AUTO(draft_done) Draft claim = draft_new(MESSAGE_CLAIM, 0);
    if ((task->standby.is_one ? standby_settle(task) : task_claim(task, &claim)) < 0)
        task_fail(task, "its keeper cannot be reached");
}

/* Setup, or the keeper that it became, says how it went. This socket closes when systemd forgets the unit. */
static int on_startup_message(Link *link, const Message *message, void *userdata) {
    Task *task = userdata;

    if (message->type == MESSAGE_CLAIM && message->fd_count == 1)
        return standby_meet_usher(task, TAKE_FD(link_stream(link)->fds[0]));
    if (message->type == MESSAGE_ERROR && !task->failure.message[0])
        task->failure.kind = (ErrorKind) message_number(message, FIELD_ERROR_KIND, ERROR_FAILED);
    if (message->type == MESSAGE_ERROR)
        task_note_failure(task, "%s", message_text(message, FIELD_MESSAGE) ?: "no cause was given");
    if (message->type != MESSAGE_READY || task->built)
        return 0;

    task->built = true;
    if (gate_connect(task) < 0)
        task_fail(task, "its gate cannot be reached");
    else if (account_confirm_slice(task->ticket.account) < 0)
        task_fail(task, "its owner's quota cannot be set");
    else
        task_check_ready(task);
    return 0;
}

static int on_unit_started(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);
    Task *task = userdata;

    task->systemd_call = sd_bus_slot_unref(task->systemd_call);
    if (refusal && task->phase == PHASE_STARTING) {
        task_note_failure(task, "systemd refused its unit: %s", refusal->message ?: refusal->name);
        task_leave(task);
    }
    return 0;
}

static int on_start_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    task_fail(userdata,
              name_format("it was not ready after %s", quantity_format(QUANTITY_TIME, START_PATIENCE_USEC).text).text);
    return 0;
}

int task_keep_identity(Task *task, const Message *spec) {
    Draft draft = spec_identity(spec);
    AUTO(spec_done) Spec other = {0};

    int r = spec_from_draft(&draft, &other);
    if (r >= 0) {
        Spec whole = task->spec;

        task->spec = other;
        other = whole;
    }
    return r;
}

static int launch(Task *task) {
    Manager *manager = task->manager;
    AUTO(draft_done) Draft handover = draft_new(MESSAGE_READY, 0);
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int gates = pair[0], to_gate = pair[1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    AUTO_CLOSE int theirs = pair[1];

    draft_number(&handover, FIELD_ORDERED, now_usec(CLOCK_MONOTONIC));
    int r = link_new(manager->event, stream_new(pair[0], 64 * KIB, task->standby.is_one), on_startup_message,
                     task_on_link_close, task, &task->startup);
    if (r >= 0)
        r = link_send_fds(task->startup, &handover, &to_gate, 1);
    if (r >= 0)
        r = timer_set(manager->event, &task->timer, START_PATIENCE_USEC, on_start_overdue, task);
    if (r < 0)
        return r;

    if ((r = account_open_slice(task->ticket.account)) < 0 ||
        (r = systemd_start_task(task, theirs, gates, on_unit_started)) < 0 ||
        (r = account_limit_slice(task->ticket.account)) < 0)
        return r;

    (void) task_keep_identity(task, &task->spec.message);
    return 0;
}

bool task_has_large_options(const Task *task) {
    size_t size = 0;

    FIELD_FOREACH (value, &task->spec.message)
        size += value.field == FIELD_ORDER ? value.size : 0;
    return size > OPTIONS_SIZE_FREE;
}

/* Setup keeps the options in /run, which is small, has no quotas, and is needed by all of the host's services. */
static int check_runtime_room(Task *task) {
    struct statvfs room;

    if (!task_has_large_options(task) || manager_owner_of(task) == 0 || statvfs(CORDON_RUNTIME_DIR, &room) < 0 ||
        room.f_bavail >= room.f_blocks / 2)
        return 0;
    task->failure.kind = ERROR_HOST_DISK_FULL;
    task_note_failure(task, "its options are larger than 16K, and the host's /run is more than half full");
    return -ENOSPC;
}

int task_launch(Task *task) {
    task->phase = PHASE_STARTING;

    int r = task->abandoned ? -ECANCELED : check_runtime_room(task) ?: launch(task);
    if (r < 0) {
        task_note_failure(task, "%s", strerror(-r));
        task_remove(task);
    }
    return r;
}
