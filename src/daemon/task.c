#include "daemon/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/timer.h"
#include "daemon/approval.h"
#include "daemon/block.h"
#include "daemon/fork.h"
#include "daemon/room.h"
#include "daemon/signals.h"
#include "daemon/systemd.h"
#include "daemon/vault.h"
#include "daemon/volume.h"
#include "unit/standby.h"

/* A keeper that has not obeyed by then is left to systemd. */
#define STOP_PATIENCE_USEC (10 * USEC_PER_SEC)
#define PENDING_MAX 2048
/* Our own requests use these. Those of callers count up from there. */
#define ID_CLAIM 1
#define ID_STOP 2

static void pending_free(Task *task, Pending *pending) {
    TAILQ_REMOVE(&task->pending, pending, link);
    charge_release(&pending->charge);
    sd_bus_message_unref(pending->call);
    free(pending);
}

static int pending_new(Task *task, const Method *method, sd_bus_message *call, Pending **ret, Error *error) {
    Pending *pending;
    size_t count = 0;

    /* Stop() has a count of its own, or an owner could keep an administrator's out with other calls. */
    TAILQ_FOREACH (pending, &task->pending, link)
        count += !pending->method == !method;
    if (count >= PENDING_MAX)
        return error_set(error, ERROR_BUSY, "task %s is not answering its calls", task->spec.id);

    pending = malloc(sizeof(Pending));
    if (!pending)
        return error_oom(error);
    *pending = (Pending){++task->last_id, sd_bus_message_ref(call), method};
    TAILQ_INSERT_TAIL(&task->pending, pending, link);
    /* Stop() is how a user who is at their limit gets below it. */
    if (method && charge_call(&pending->charge, call, error) < 0) {
        pending_free(task, pending);
        return -EBUSY;
    }
    *ret = pending;
    return 0;
}

static Task *task_new(Manager *manager) {
    Task *task = calloc(1, sizeof(Task));
    if (!task)
        return NULL;

    task->manager = manager;
    task->last_id = ID_STOP;
    task->gate.waiting = stream_new(-1, 0, false);
    TAILQ_INIT(&task->pending);
    TAILQ_INSERT_TAIL(&manager->tasks, task, link);
    return task;
}

void task_free(Task *task) {
    if (!task)
        return;
    while (!TAILQ_EMPTY(&task->pending))
        pending_free(task, TAILQ_FIRST(&task->pending));
    approvals_drop(task, true);
    standby_done(task);
    fork_free(task->fork);
    journal_free(task->journal);
    gate_done(&task->gate);
    queue_leave(task);
    TAILQ_REMOVE(&task->manager->tasks, task, link);
    sd_bus_message_unref(task->creation);
    sd_bus_slot_unref(task->systemd_call);
    departure_cancel(&task->creator);
    charge_release(&task->charge);
    sd_event_source_disable_unref(task->timer);
    link_free(task->startup);
    link_free(task->keeper);
    draft_done(&task->command);
    spec_done(&task->spec);
    free(task);
}
DEFINE_CLEANUP(Task *, task_free)

bool task_is_live(const Task *task) {
    return task->phase != PHASE_LEAVING && task->ledger.state != TASK_ENDED && !task->abandoned;
}

/* Takes the state from the ledger, which is where the keeper keeps it. */
static void refresh(Task *task) {
    Ledger ledger = ledger_read(task->spec.id), before = task->ledger;

    if (ledger.state != TASK_STARTING)
        task->ledger = ledger;
    if (task->phase == PHASE_LEAVING && task->ledger.state != TASK_ENDED) {
        task->ledger.state = TASK_ENDED;
        task->ledger.result = RESULT_KILLED;
    }
    if (task->announced && (task->ledger.state != before.state || task->ledger.held != before.held))
        signal_state(task);
}

void task_remove(Task *task) {
    const Pending *pending;

    if (task->creation) {
        error_prefix(&task->failure, "task %s could not start", task->spec.id);
        if (task->failure.kind != ERROR_HOST_DISK_FULL)
            task->failure.kind = ERROR_START_FAILED;
        (void) caller_refuse(task->creation, &task->failure);
    }
    if (task->announced)
        signal_emit(task, ROLE_READ, "TaskRemoved", "sos", task->spec.id, task->path.text,
                    task_result_name(task->ledger.result));
    TAILQ_FOREACH (pending, &task->pending, link)
        (void) sd_bus_reply_method_return(pending->call, NULL);
    task_free(task);
}

static bool is_missing(Name path) {
    return access(path.text, F_OK) < 0 && errno == ENOENT;
}

void task_check_gone(Task *task) {
    for (size_t i = 0; task->phase == PHASE_LEAVING && i < task->gate.grants.count; i++)
        if (!is_missing(layout_mint_runtime(task->spec.id, i)))
            return;
    if (task->phase == PHASE_LEAVING && is_missing(layout_runtime(task->spec.id, NULL)) &&
        is_missing(layout_gate_runtime(task->spec.id)))
        task_remove(task);
}

void task_note_failure(Task *task, const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    if (!task->failure.message[0])
        vsnprintf(task->failure.message, sizeof(task->failure.message), format, arguments);
    va_end(arguments);
}

void task_leave(Task *task) {
    Manager *manager = task->manager;
    Error error;

    standby_note_leaving(task);
    task->phase = PHASE_LEAVING;
    task->keeper = link_free(task->keeper);
    task->startup = link_free(task->startup);
    departure_cancel(&task->creator);
    gate_disconnect(task);
    approvals_drop(task, true);
    vault_progress(manager);
    refresh(task);

    error_format(&error, ERROR_TASK_ENDED, "task %s %s", task->spec.id, task_result_phrase(task->ledger.result));
    TAILQ_FOREACH_SAFE (pending, &task->pending, link)
        if (pending->method) {
            (void) caller_refuse(pending->call, &error);
            pending_free(task, pending);
        }
    task_note_failure(task, "its unit ended; see journalctl -u %s", layout_unit(task->spec.id).text);
    task_check_gone(task);
    manager_dispatch(manager);
}

static int on_stop_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    Task *task = userdata;

    systemd_stop_task(task->manager->bus, task->spec.id);
    return 0;
}

/* Without a call, because its creator has gone. */
static void send_stop(Task *task, const Pending *stop) {
    const char *sender = stop ? sd_bus_message_get_sender(stop->call) : NULL;
    Draft draft = draft_new(MESSAGE_STOP, stop ? stop->id : ID_STOP);

    draft_text(&draft, FIELD_BOUND_TO, sender);
    draft_number(&draft, FIELD_CLOSE, !stop);
    if (link_send(task->keeper, &draft) < 0 ||
        (!task->timer && timer_set(task->manager->event, &task->timer, STOP_PATIENCE_USEC, on_stop_overdue, task) < 0))
        systemd_stop_task(task->manager->bus, task->spec.id);
}

int task_stop(Task *task, sd_bus_message *call, Error *error) {
    Pending *pending;

    int r = pending_new(task, NULL, call, &pending, error);
    if (r >= 0 && task->phase == PHASE_CONNECTED)
        send_stop(task, pending);
    return r;
}

int task_forward(Task *task, const Method *method, Draft *request, sd_bus_message *call, Error *error) {
    Pending *pending;

    if (task->phase != PHASE_CONNECTED)
        return error_set(error, ERROR_TASK_ENDED, "task %s %s", task->spec.id, task_result_phrase(task->ledger.result));

    int r = pending_new(task, method, call, &pending, error);
    if (r < 0)
        return r;
    draft_set_id(request, pending->id);
    r = link_send(task->keeper, request);
    if (r >= 0)
        return 0;

    pending_free(task, pending);
    if (r == -ENOBUFS)
        return error_set(error, ERROR_BUSY, "task %s is not reading its calls", task->spec.id);
    return error_errno(error, r, "cannot reach task %s", task->spec.id);
}

/* Whoever asked for a task and left before it was there never learned its ID. */
void task_release_creator(Task *task) {
    if (!message_text(&task->spec.message, FIELD_BOUND_TO))
        departure_cancel(&task->creator);
}

static void on_claimed(Task *task) {
    bool is_fork = message_text(&task->spec.message, FIELD_PARENT_TASK);
    AUTO(sd_bus_message_unrefp) sd_bus_message *call = TAKE_PTR(task->creation);
    Error error;

    charge_release(&task->charge);
    task->phase = PHASE_CONNECTED;
    task->startup = link_free(task->startup);
    task->timer = sd_event_source_disable_unref(task->timer);
    refresh(task);
    task->announced = true;
    standby_note_running(task);
    signal_emit(task, ROLE_READ, "TaskNew", "so", task->spec.id, task->path.text);

    if (task->abandoned)
        send_stop(task, NULL);
    else if (is_fork)
        fork_start(task, call);
    else if (task->command.buffer.size == 0)
        (void) sd_bus_reply_method_return(call, "so", task->spec.id, task->path.text);
    else if (task_forward(task, method_find("Exec"), &task->command, call, &error) < 0) {
        (void) caller_refuse(call, &error);
        send_stop(task, NULL);
    }

    if (!is_fork)
        task_release_creator(task);
    manager_dispatch(task->manager);
}

static int on_keeper_message(Link *link, const Message *message, void *userdata) {
    Task *task = userdata;
    Pending *pending;

    if (message->type == MESSAGE_STATE) {
        uint64_t used = task->ledger.store_used;

        refresh(task);
        room_update(task, used);
        /* Its hold is over. */
        if (task->abandoned && task->phase == PHASE_CONNECTED && task->ledger.state == TASK_RUNNING)
            send_stop(task, NULL);
    }
    if (message->type == MESSAGE_DENIED)
        signal_emit(task, ROLE_READ, "EgressDenied", "ssqs", task->spec.id, message_text(message, FIELD_HOST) ?: "",
                    (uint16_t) message_number(message, FIELD_PORT, 0), message_text(message, FIELD_RULE) ?: "");
    if (message->type != MESSAGE_REPLY && message->type != MESSAGE_ERROR)
        return 0;

    if (message->id == ID_CLAIM && task->phase == PHASE_STARTING) {
        if (message->type == MESSAGE_ERROR)
            return -EPROTO;
        on_claimed(task);
    }
    TAILQ_FOREACH (pending, &task->pending, link)
        if (pending->id == message->id)
            break;
    if (message->type == MESSAGE_ERROR && (pending ? !pending->method : message->id == ID_STOP))
        task->timer = sd_event_source_disable_unref(task->timer);
    /* A Stop() that the keeper accepted is answered when the task is gone. */
    if (pending && (pending->method || message->type == MESSAGE_ERROR)) {
        task->abandoned |= sd_bus_message_is_method_call(pending->call, NULL, "Run") > 0;
        method_reply(pending->method, message, link_stream(link)->fds, pending->call);
        pending_free(task, pending);
    }
    return 0;
}

void task_on_link_close(Link *link, int code, void *userdata) {
    Task *task = userdata;

    if (code != -ECONNRESET)
        log_warning("Stopping task %s, whose keeper cannot be understood: %s", task->spec.id, strerror(-code));
    /* A keeper that closes because it has ended says so first. */
    if (code != -ECONNRESET || (link == task->keeper && task->ledger.state != TASK_ENDED))
        systemd_stop_task(task->manager->bus, task->spec.id);
    task_leave(task);
}

int task_connect_keeper(Task *task) {
    int fd = layout_connect(task->spec.id, RUNTIME_CONTROL);
    if (fd < 0)
        return fd;
    return link_new(task->manager->event, stream_new(fd, MESSAGE_SIZE_MAX, true), on_keeper_message, task_on_link_close,
                    task, &task->keeper);
}

int task_claim(Task *task, Draft *claim) {
    int r = task->keeper ? 0 : task_connect_keeper(task);

    draft_set_id(claim, ID_CLAIM);
    return r < 0 ? r : link_send(task->keeper, claim);
}

static void on_creator_gone(void *userdata) {
    Task *task = userdata;

    task->abandoned = true;
    if (task->phase == PHASE_CONNECTED)
        send_stop(task, NULL);
    manager_dispatch(task->manager);
}

static int track_creator(Task *task, const char *name) {
    return departure_watch(&task->creator, name, on_creator_gone, task);
}

static void set_path(Task *task) {
    snprintf(task->path.text, sizeof(task->path.text), TASK_PATH_PREFIX "/%s", task->spec.id);
}

int task_create(Manager *manager, Draft *spec, Draft *command, sd_bus_message *call, Error *error) {
    AUTO(task_freep) Task *task = task_new(manager);
    if (!task)
        return error_oom(error);

    int r = spec_from_draft(spec, &task->spec);
    if (r >= 0)
        r = track_creator(task, sd_bus_message_get_sender(call));
    if (r < 0)
        return error_errno(error, r, "cannot create the task");

    if ((r = block_check(&task->spec.message, error)) < 0 || (r = charge_call(&task->charge, call, error)) < 0 ||
        (r = gate_init(task, error)) < 0 || (r = vault_check(&task->gate.grants, error)) < 0 ||
        (r = volumes_check(task, error)) < 0 || (r = queue_enter(task, error)) < 0)
        return r;

    set_path(task);
    task->creation = sd_bus_message_ref(call);
    task->command = *command;
    *command = (Draft){0};
    task = NULL;
    return 0;
}

int task_create_standby(Manager *manager, Draft *spec, Pool *pool, Task **ret, Error *error) {
    AUTO(task_freep) Task *task = task_new(manager);
    if (!task || spec_from_draft(spec, &task->spec) < 0)
        return error_oom(error);

    task->phase = PHASE_STARTING;
    task->standby = (Standby){.is_one = true, .pool = pool};
    set_path(task);
    int r = gate_init(task, error) ?: queue_enter(task, error);
    if (r >= 0)
        *ret = TAKE_PTR(task);
    return r;
}

int task_succeed(Task *task, Task *order) {
    task->creation = TAKE_PTR(order->creation);
    task->charge = order->charge;
    task->command = order->command;
    task->ticket = order->ticket;
    task->abandoned = order->abandoned;
    order->charge = (Charge){0};
    order->command = (Draft){0};
    order->ticket.is_admitted = false;

    TAILQ_REMOVE(&task->manager->tasks, task, link);
    TAILQ_INSERT_BEFORE(order, task, link);
    task_free(order);
    return track_creator(task, sd_bus_message_get_sender(task->creation));
}

Task *task_recover(Manager *manager, const char *id) {
    AUTO(task_freep) Task *task = task_new(manager);
    if (!task)
        return NULL;

    AUTO_CLOSE int fd = open(layout_runtime(id, RUNTIME_IDENTITY).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    task->ledger = ledger_read(id);
    if (fd < 0 || spec_read(fd, &task->spec) < 0 || !streq(task->spec.id, id) || gate_init(task, &(Error){0}) < 0) {
        systemd_stop_task(manager->bus, id);
        return NULL;
    }

    set_path(task);
    /* Nobody knows of one that was never claimed. It only counts against the quotas until it has gone. */
    task->phase = task->ledger.started == 0 || task_connect_keeper(task) < 0 ? PHASE_LEAVING : PHASE_CONNECTED;
    refresh(task);
    task->announced = task->ledger.started > 0;
    task->standby.is_one = spec_is_standby(&task->spec.message);
    standby_note_running(task);
    if (queue_enter(task, &(Error){0}) < 0) {
        systemd_stop_task(manager->bus, id);
        return NULL;
    }

    if (task->phase == PHASE_CONNECTED && gate_connect(task) < 0)
        gate_cut_off(task);

    const char *creator = message_text(&task->spec.message, FIELD_BOUND_TO);
    if (task->phase == PHASE_LEAVING)
        systemd_stop_task(manager->bus, id);
    else if (creator && track_creator(task, creator) < 0)
        on_creator_gone(task);
    return TAKE_PTR(task);
}
