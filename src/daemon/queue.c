#include "daemon/queue.h"

#include <time.h>

#include "base/timer.h"
#include "daemon/pool.h"
#include "daemon/quota.h"
#include "daemon/task.h"
#include "unit/disk.h"

/* dbus-daemon allows a connection 128 calls in flight, and PID 1 starts units one by one anyway. */
#define STARTING_MAX 16
/* For each owner. */
#define QUEUED_MAX 1024
/* Someone who has just had a task's answer does not expect it to be in the way of their next. */
#define SETTLE_PATIENCE_USEC (30 * USEC_PER_SEC)
/* The kernel frees a task's file a moment after its unit has gone. */
#define DISK_LAG_USEC USEC_PER_SEC
/* Nothing tells us of freed memory, of room on the disk or of new settings. */
#define RETRY_USEC (500 * USEC_PER_MSEC)

void manager_dispatch(Manager *manager) {
    if (manager->queue.due)
        (void) sd_event_source_set_enabled(manager->queue.due, SD_EVENT_ONESHOT);
}

int queue_enter(Task *task, Error *error) {
    const Message *spec = &task->spec.message;
    AUTO_FREE const char **groups = message_texts(spec, FIELD_OWNER_GROUP);
    Ticket *ticket = &task->ticket;

    /* A standby's groups are those of when its pool was opened. */
    const char *name = task->standby.pool ? NULL : message_text(spec, FIELD_OWNER) ?: "";
    Account *account = groups ? account_get(task->manager, manager_owner_of(task), name, (char *const *) groups) : NULL;
    if (!account)
        return error_oom(error);
    manager_dispatch(task->manager);
    *ticket = (Ticket){account, quota_claim(task), .is_admitted = task->phase != PHASE_QUEUED,
                       .since = now_usec(CLOCK_MONOTONIC), .patience = message_number(spec, FIELD_CAPACITY_WAIT, 0)};
    if (ticket->is_admitted)
        return 0;

    (void) quota_count(task->manager);
    if (account->queued > QUEUED_MAX)
        return error_set(error, ERROR_BUSY, "%d tasks are waiting to start, which is the limit", QUEUED_MAX);
    return 0;
}

void queue_leave(Task *task) {
    if (task->ticket.is_admitted)
        task->manager->queue.last_exit = now_usec(CLOCK_MONOTONIC);
    if (task->standby.is_one)
        task->manager->queue.last_standby_exit = task->manager->queue.last_exit;
    manager_dispatch(task->manager);
}

/* The oldest queued task that this pass has not seen, of the owner whose turn it is. */
static Task *next_in_turn(Manager *manager, bool admitted) {
    Task *task, *next = NULL;

    TAILQ_FOREACH (task, &manager->tasks, link) {
        const Ticket *ticket = &task->ticket;

        if (task->phase == PHASE_QUEUED && ticket->is_admitted == admitted && ticket->pass != manager->queue.pass &&
            !task->standby.partner && (!next || ticket->account->turn < next->ticket.account->turn))
            next = task;
    }
    if (next)
        next->ticket.pass = manager->queue.pass;
    return next;
}

/* Standbys do not count against a task, but they hold real memory, processes and room on the disk until they are gone.
 */
static Fit make_way(Fit fit, const Task *task, const Account *account) {
    return (fit == FIT_SOON || fit == FIT_LATER) && pools_drop(task->manager, account) ? FIT_SOON : fit;
}

static Fit judge(const Host *host, const Task *task, bool is_warm, uint64_t now, Error *error) {
    const Account *account = task->ticket.account;
    Amounts claim = task->ticket.claim;
    Error other;

    if (is_warm)
        claim.of[RESOURCE_MEMORY] = claim.of[RESOURCE_PROCESSES] = 0;
    Fit fit = make_way(share_fit(&account->share, SCOPE_OWNER, &claim, error), task, account);
    Fit hosts = make_way(share_fit(&host->share, SCOPE_HOST, &claim, &other), task, NULL);
    if (hosts > fit) {
        fit = hosts;
        *error = other;
    }

    Fit disks = is_warm ? FIT_NOW : room_fit(&host->room, claim.of[RESOURCE_SCRATCH]);
    if (disks == FIT_SOON)
        (void) pools_drop(task->manager, NULL);
    if (disks > FIT_SOON && task->manager->queue.last_exit + DISK_LAG_USEC > now &&
        now - MAX(task->ticket.since, task->manager->queue.last_standby_exit) < DISK_LAG_USEC)
        disks = FIT_SOON;
    if (disks > fit)
        (void) disk_refuse(CORDON_SCRATCH_DIR, "ScratchSize=", claim.of[RESOURCE_SCRATCH], host->room.spare, error);
    return MAX(fit, disks);
}

/* For a task that does not fit now. If it may not stay, the Error has gained the reason. */
static bool may_stay(Task *task, Fit fit, uint64_t now, Error *error) {
    Ticket *ticket = &task->ticket;
    Account *account = ticket->account;
    uint64_t patience = MIN(ticket->patience, account->settings.of[SETTING_WAIT]), waited = now - ticket->since;

    if (fit == FIT_NEVER || patience == 0)
        return fit == FIT_SOON && waited < SETTLE_PATIENCE_USEC;
    if (waited >= patience) {
        error_prefix(error, "no capacity after %s", quantity_format(QUANTITY_TIME, patience).text);
        return false;
    }
    if (!ticket->is_waiting && account->waiting >= account->settings.of[SETTING_WAITING]) {
        error_prefix(error, "no more tasks may wait (WaitingMax=%s)",
                     quantity_format(QUANTITY_COUNT, account->settings.of[SETTING_WAITING]).text);
        return false;
    }
    account->waiting += !ticket->is_waiting;
    ticket->is_waiting = account->stalled = true;
    return true;
}

/* Returns whether it is still undecided. */
static bool admit(Host *host, Task *task, Error *error) {
    Ticket *ticket = &task->ticket;
    uint64_t now = now_usec(CLOCK_MONOTONIC);
    Task *standby = pools_find_standby(task);

    Fit fit = judge(host, task, standby, now, error);
    /* An owner's waiting tasks keep their order, or small ones could pass a large one for ever. */
    if (fit == FIT_NOW && ticket->patience > 0 && ticket->account->stalled) {
        fit = FIT_LATER;
        error_format(error, ERROR_QUOTA_EXCEEDED, "an earlier task of the same owner is waiting");
    }
    if (fit != FIT_NOW)
        return may_stay(task, fit, now, error);

    ticket->account->waiting -= ticket->is_waiting;
    ticket->account->turn = ++task->manager->queue.turn;
    ticket->is_waiting = false;
    ticket->is_admitted = true;
    if (standby)
        standby_offer(standby, task);
    quota_add(host, task);
    pools_note_use(task);
    return false;
}

/* Returns whether any task is still undecided. */
static bool admit_all(Manager *manager, Host *host) {
    bool undecided = false, measured = false;

    manager->queue.pass++;
    for (Task *task; (task = next_in_turn(manager, false));) {
        Error error;

        measured = measured || quota_measure_host(host, false, &error) >= 0;
        if (measured && quota_measure_account(task->ticket.account, false, &error) >= 0 && admit(host, task, &error))
            undecided = true;
        else if (!task->ticket.is_admitted) {
            (void) caller_refuse(task->creation, &error);
            task_free(task);
        }
    }
    return undecided;
}

static void launch_all(Manager *manager, size_t starting) {
    manager->queue.pass++;
    for (Task *task; starting < STARTING_MAX && (task = next_in_turn(manager, true));) {
        task->ticket.account->turn = ++manager->queue.turn;
        starting += task_launch(task) >= 0;
    }
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    manager_dispatch(userdata);
    return 0;
}

static int on_due(sd_event_source *source, void *userdata) {
    Manager *manager = userdata;

    TAILQ_FOREACH_SAFE (task, &manager->tasks, link)
        if (task->phase == PHASE_QUEUED && task->abandoned)
            task_free(task);

    Host host = quota_count(manager);
    bool undecided = admit_all(manager, &host);
    launch_all(manager, host.starting);
    pools_wake(manager);

    uint64_t retirement = accounts_retire(manager);
    (void) timer_set(manager->event, &manager->queue.timer, undecided ? RETRY_USEC : retirement, on_timer, manager);
    return 0;
}

int queue_start(Manager *manager) {
    TAILQ_INIT(&manager->queue.accounts);
    accounts_recover(manager);
    return sd_event_add_defer(manager->event, &manager->queue.due, on_due, manager);
}

void queue_done(Manager *manager) {
    manager->queue.due = sd_event_source_disable_unref(manager->queue.due);
    manager->queue.timer = sd_event_source_disable_unref(manager->queue.timer);
    TAILQ_FOREACH_SAFE (account, &manager->queue.accounts, link)
        account_free(account);
}
