#include "daemon/restart.h"

#include <signal.h>
#include <time.h>

#include "base/quantity.h"
#include "base/timer.h"
#include "daemon/reception.h"
#include "daemon/task.h"

/* New calls wait for the next cordond all this while. */
#define DRAIN_PATIENCE_USEC (5 * USEC_PER_SEC)
#define DRAIN_POLL_USEC (20 * USEC_PER_MSEC)

/* A caller who waits for a command's end or for capacity could hold us up for ever, and can simply ask again. */
static bool owes_answer(const Task *task) {
    const Pending *pending;

    TAILQ_FOREACH (pending, &task->pending, link)
        if (!pending->method ||
            (pending->method->request != MESSAGE_WAIT && pending->method->request != MESSAGE_READ_OUTPUT))
            return true;
    return task->fork || (task->creation && !task->ticket.is_waiting);
}

static int on_drain_check(sd_event_source *source, uint64_t now, void *userdata) {
    Manager *manager = userdata;
    uint64_t unread = 0;
    const Task *task;
    Error error;

    bool busy = sd_bus_get_n_queued_read(manager->bus, &unread) >= 0 && unread > 0;
    busy |= reception_is_busy();
    TAILQ_FOREACH (task, &manager->tasks, link)
        busy |= owes_answer(task);
    if (busy && now < manager->drain_deadline &&
        timer_set(manager->event, &manager->drain, DRAIN_POLL_USEC, on_drain_check, manager) >= 0)
        return 0;

    error_format(&error, ERROR_RESTARTING, "cordond is restarting, and has not started the task; ask again");
    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task->phase == PHASE_QUEUED)
            (void) caller_refuse(task->creation, &error);
    return sd_event_exit(manager->event, 0);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    Manager *manager = userdata;

    if (manager->drain)
        return 0;
    /* From here on the bus keeps new calls for our successor, which it starts. */
    (void) sd_bus_release_name(manager->bus, BUS_NAME);
    manager->drain_deadline = now_usec(CLOCK_MONOTONIC) + DRAIN_PATIENCE_USEC;
    if (timer_set(manager->event, &manager->drain, DRAIN_POLL_USEC, on_drain_check, manager) < 0)
        return sd_event_exit(manager->event, 0);
    return 0;
}

int restart_watch_signals(Manager *manager) {
    int r = sd_event_add_signal(manager->event, NULL, SIGTERM | SD_EVENT_SIGNAL_PROCMASK, on_signal, manager);

    return r < 0 ? r : sd_event_add_signal(manager->event, NULL, SIGINT | SD_EVENT_SIGNAL_PROCMASK, on_signal, manager);
}

int restart_rejoin(Manager *manager, const char *request, Draft *command, sd_bus_message *call, const Caller *caller,
                   Error *error) {
    Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link) {
        const Message *spec = &task->spec.message;

        /* The task of a Run waits for its answer to be collected after it has ended. */
        if (manager_owner_of(task) == caller->uid && streq(message_text(spec, FIELD_REQUEST) ?: "", request) &&
            message_flag(spec, FIELD_ONE_SHOT) == (command != NULL) &&
            (task_is_live(task) || (command && task->phase == PHASE_CONNECTED && !task->abandoned)))
            break;
    }
    if (!task)
        return 0;
    if (!task->announced || task->fork)
        return error_set(error, ERROR_BUSY, "an earlier call with the RequestId \"%s\" is still being answered",
                         request);

    if (!command) {
        (void) sd_bus_reply_method_return(call, "so", task->spec.id, task->path.text);
        return 1;
    }
    int r = task_forward(task, method_find("Exec"), command, call, error);
    return r < 0 ? r : 1;
}
