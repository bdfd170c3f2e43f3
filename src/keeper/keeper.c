#include "keeper/keeper.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/strv.h"
#include "base/timer.h"
#include "keeper/client.h"
#include "keeper/environment.h"
#include "keeper/job.h"
#include "keeper/recorder.h"
#include "keeper/tier.h"
#include "unit/standby.h"

/* How long a closing task waits for jobs to die and for readers to take their output. */
#define CLOSE_GRACE_USEC (3 * USEC_PER_SEC)
#define RESTART_GRACE_USEC (15 * USEC_PER_SEC)
/* Taking a task apart keeps several processors busy, while its last answer has three more processes to pass. */
#define ANSWER_LEAD_USEC (40 * USEC_PER_MSEC)

void keeper_save(Keeper *keeper) {
    int r = ledger_write(KEEPER_FD_LEDGER, &keeper->ledger);

    if (r < 0)
        log_warning("Cannot write the ledger: %s", strerror(-r));
}

static void set_state(Keeper *keeper, TaskState state) {
    keeper->ledger.state = state;
    keeper_save(keeper);

    Draft draft = draft_new(MESSAGE_STATE, 0);
    clients_broadcast(keeper, &draft, false);
}

static void end_by_limit(Keeper *keeper, Limit limit, TaskResult result) {
    Breach breach = breach_of_limit(keeper, limit, "timeout");
    Job *job;

    breach_record(keeper, &breach, 0);
    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (job->operation == OPERATION_COMMAND)
            job_kill(job, &breach);
    keeper_end(keeper, result);
}

static int on_deadline(sd_event_source *source, uint64_t now, void *userdata) {
    end_by_limit(userdata, LIMIT_RUNTIME, RESULT_TIMEOUT);
    return 0;
}

static int on_idle(sd_event_source *source, uint64_t now, void *userdata) {
    end_by_limit(userdata, LIMIT_IDLE, RESULT_IDLE);
    return 0;
}

static int start_clock(Keeper *keeper, Error *error) {
    uint64_t limit = keeper->limits.of[LIMIT_RUNTIME];
    uint64_t used = limit == UNLIMITED ? 0 : now_usec(CLOCK_MONOTONIC) - keeper->ledger.started_monotonic;

    int r = timer_set(keeper->event, &keeper->deadline, limit - MIN(used, limit), on_deadline, keeper);
    return r < 0 ? error_errno(error, r, "cannot start the task's clock") : 0;
}

/* The usher exits when it has answered cordond. It is our only child that sends no SIGCHLD. */
static int on_usher_due(sd_event_source *source, uint64_t now, void *userdata) {
    siginfo_t info;

    (void) waitid(P_ALL, 0, &info, WEXITED | WNOHANG | (int) __WCLONE);
    return 0;
}

static int take_claim(Keeper *keeper, const Message *claim) {
    const Message *spec = &keeper->spec.message;
    AUTO(spec_done) Spec merged = {0};

    int r = standby_merge(spec, claim, &merged);
    if (r < 0)
        return r;
    keeper->built_from = keeper->spec;
    keeper->spec = merged;
    merged = (Spec){0};

    keeper->limits = limits_from_message(spec);
    keeper->environment = strv_free(keeper->environment);
    if ((r = environment_build(spec, &keeper->environment)) < 0 ||
        (r = journal_identify(keeper->journal, "cordon-keeper", spec)) < 0)
        return r;
    (void) sd_event_add_time_relative(keeper->event, NULL, CLOCK_MONOTONIC, USEC_PER_SEC, 0, on_usher_due, NULL);
    return recorder_identify(keeper);
}

int keeper_claim(Keeper *keeper, const Message *claim, Error *error) {
    if (!keeper->ready || keeper->ledger.state != TASK_STARTING)
        return error_set(error, ERROR_TASK_ENDED, "the task is not waiting to be claimed");

    int r = spec_is_standby(&keeper->spec.message) ? take_claim(keeper, claim) : 0;
    if (r < 0)
        return error_errno(error, r, "cannot take the claim");

    keeper->ledger.started_monotonic = now_usec(CLOCK_MONOTONIC);
    r = start_clock(keeper, error);
    if (r < 0)
        return r;
    keeper->ledger.started = now_usec(CLOCK_REALTIME);
    keeper->startup = link_free(keeper->startup);
    set_state(keeper, TASK_RUNNING);
    return 0;
}

int keeper_check_open(const Keeper *keeper, bool for_command, Error *error) {
    if (keeper->closing || (for_command && keeper->ledger.state == TASK_ENDED))
        return error_set(error, ERROR_TASK_ENDED, "task %s %s", keeper->spec.id,
                         task_result_phrase(keeper->ledger.result));
    if (keeper->ledger.state == TASK_STARTING)
        return error_set(error, ERROR_BUSY, "task %s is starting", keeper->spec.id);
    if (for_command && keeper->ledger.state == TASK_FROZEN)
        return error_set(error, ERROR_TASK_FROZEN, "task %s is frozen; thaw it first", keeper->spec.id);
    return 0;
}

static int set_frozen(Keeper *keeper, bool frozen, Record *record, Error *error) {
    int r = tier_act(keeper, NULL, frozen ? ACTION_FREEZE : ACTION_THAW);
    if (r < 0) {
        record_done(record);
        return error_errno(error, r, "cannot %s the task", frozen ? "freeze" : "thaw");
    }
    journal_write(keeper->journal, record);
    set_state(keeper, frozen ? TASK_FROZEN : TASK_RUNNING);
    keeper_update(keeper);
    return 0;
}

int keeper_freeze(Keeper *keeper, bool frozen, const char *caller, Error *error) {
    if (keeper->ledger.state != TASK_RUNNING && keeper->ledger.state != TASK_FROZEN)
        return keeper_check_open(keeper, true, error);
    if (frozen == (keeper->ledger.state == TASK_FROZEN))
        return 0;

    if (keeper->ledger.held) {
        int r = start_clock(keeper, error);
        if (r < 0)
            return r;
        keeper->ledger.held = false;
    }

    Record record =
        record_new(frozen ? AUDIT_FREEZE : AUDIT_THAW, "The task was %s by %s.", frozen ? "frozen" : "thawed", caller);
    record_text(&record, "CORDON_CALLER", caller);
    return set_frozen(keeper, frozen, &record, error);
}

static int on_hold_over(sd_event_source *source, uint64_t now, void *userdata) {
    keeper_end(userdata, RESULT_DENIED);
    return 0;
}

void keeper_alarm(Keeper *keeper, bool hold, const char *cause) {
    uint64_t duration = keeper->limits.of[LIMIT_HOLD];
    Error error;

    if (keeper->ledger.held || keeper->ledger.state == TASK_ENDED)
        return;

    if (hold && keeper->ledger.state != TASK_STARTING &&
        timer_set(keeper->event, &keeper->deadline, duration, on_hold_over, keeper) >= 0) {
        Record record = record_new(AUDIT_FREEZE, "The task is frozen, and held for %s, because the gate %s.",
                                   quantity_format(QUANTITY_TIME, duration).text, cause);

        record.priority = LOG_WARNING;
        record_text(&record, "CORDON_RULE", "OnDenied=freeze");
        keeper->ledger.held = true;
        if (set_frozen(keeper, true, &record, &error) >= 0)
            return;
    }
    keeper_end(keeper, RESULT_DENIED);
}

static int on_grace_over(sd_event_source *source, uint64_t now, void *userdata) {
    return sd_event_exit(sd_event_source_get_event(source), 0);
}

/* Unmounting writes out what is dirty, which under a low limit could take hours. */
static void lift_io_limits(void) {
    AUTO(buffer_done) Buffer limits = {0};

    (void) file_read(KEEPER_FD_CGROUP, CGROUP_PAYLOAD "/io.max", &limits, 64 * KIB);
    for (const char *line = buffer_data(&limits); *(line += strspn(line, "\n")); line = strchrnul(line, '\n'))
        (void) file_printf(KEEPER_FD_CGROUP, CGROUP_PAYLOAD "/io.max", "%.*s rbps=max wbps=max riops=max wiops=max",
                           (int) strcspn(line, " "), line);
}

static void close_task(Keeper *keeper) {
    Job *job;

    if (keeper->closing)
        return;
    keeper->closing = true;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        job_kill(job, NULL);
    (void) tier_act(keeper, NULL, ACTION_KILL_TRANSFERS);
    lift_io_limits();
    if (timer_set(keeper->event, &keeper->deadline, keeper->init ? CLOSE_GRACE_USEC : 0, on_grace_over, keeper) < 0)
        (void) sd_event_exit(keeper->event, 0);
    keeper_update(keeper);
}

static int on_collection_over(sd_event_source *source, uint64_t now, void *userdata) {
    close_task(userdata);
    return 0;
}

void keeper_await_collection(Keeper *keeper) {
    uint64_t left = keeper->collect_until - MIN(keeper->collect_until, now_usec(CLOCK_MONOTONIC));

    if (keeper->collect_until > 0 && !keeper->closing &&
        timer_set(keeper->event, &keeper->deadline,
                  TAILQ_EMPTY(&keeper->clients) ? MIN(left, RESTART_GRACE_USEC) : left, on_collection_over, keeper) < 0)
        close_task(keeper);
}

void keeper_end(Keeper *keeper, TaskResult result) {
    bool first = keeper->ledger.state != TASK_ENDED;

    if (keeper->ledger.held && (result == RESULT_FINISHED || result == RESULT_ABANDONED))
        return;
    if (first) {
        keeper->ledger.held = false;
        keeper->ledger.result = result;
        set_state(keeper, TASK_ENDED);
        keeper->idle = sd_event_source_disable_unref(keeper->idle);
        (void) tier_act(keeper, NULL, ACTION_KILL);
    }

    bool is_awaited = message_flag(&keeper->spec.message, FIELD_ONE_SHOT)
                          ? keeper->unanswered && (result == RESULT_FINISHED || result == RESULT_TIMEOUT)
                          : result == RESULT_TIMEOUT || result == RESULT_IDLE;
    if (first && is_awaited && message_text(&keeper->spec.message, FIELD_BOUND_TO)) {
        keeper->collect_until = now_usec(CLOCK_MONOTONIC) + keeper->limits.of[LIMIT_COLLECT];
        keeper_await_collection(keeper);
    } else
        close_task(keeper);
}

void keeper_fail(Keeper *keeper, const char *cause) {
    if (keeper->ledger.state != TASK_ENDED)
        snprintf(keeper->ledger.cause, sizeof(keeper->ledger.cause), "%s", cause);
    if (!keeper->ready) {
        Error error;

        error_format(&error, ERROR_START_FAILED, "%s", cause);
        (void) link_send_error(keeper->startup, 0, &error);
    }
    keeper_end(keeper, keeper->ready ? RESULT_FAILED : RESULT_SETUP_FAILED);
}

static void leave(Keeper *keeper) {
    bool has_answered = keeper->ledger.result == RESULT_FINISHED && message_flag(&keeper->spec.message, FIELD_WARM);

    if (!has_answered ||
        (!keeper->lead && timer_set(keeper->event, &keeper->lead, ANSWER_LEAD_USEC, on_grace_over, keeper) < 0))
        (void) sd_event_exit(keeper->event, 0);
}

void keeper_update(Keeper *keeper) {
    bool running = false, sending = false;
    const Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link) {
        running |= !job->done;
        sending |= job_is_active(job);
    }
    if (keeper->tier->update)
        keeper->tier->update(keeper);
    if (keeper->closing && !sending)
        leave(keeper);
    (void) timer_set(keeper->event, &keeper->idle,
                     running || keeper->ledger.state != TASK_RUNNING ? UNLIMITED : keeper->limits.of[LIMIT_IDLE],
                     on_idle, keeper);
}
