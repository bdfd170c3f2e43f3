#include "keeper/job.h"

#include <signal.h>

#include "base/strv.h"
#include "base/timer.h"
#include "keeper/call.h"
#include "keeper/gate.h"
#include "keeper/group.h"
#include "keeper/init.h"
#include "keeper/outcome.h"
#include "keeper/rejoin.h"
#include "keeper/tap.h"
#include "keeper/watch.h"
#include "keeper/witness.h"

#define BUFFERED_MAX (64 * MIB)
/* An archive can be far larger than the disk that it comes from, if the task means it to be. */
#define EXPORT_MAX(scratch) (2 * (scratch) + 256 * MIB)
/* A command that has exited is done when the gate has caught up and, if we killed it, all its group is dead. Either
 * could be stuck. */
#define DEATH_POLL_USEC (2 * USEC_PER_MSEC)
#define SETTLE_PATIENCE_USEC (2 * USEC_PER_SEC)

Job *job_find(const Keeper *keeper, uint64_t handle) {
    Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (job->handle == handle)
            break;
    return job;
}

void job_free(Job *job) {
    if (!job)
        return;
    while (!TAILQ_EMPTY(&job->calls))
        call_free(TAILQ_FIRST(&job->calls));
    for (int i = 0; i < 3; i++)
        channel_done(&job->channels[i]);
    sd_event_source_disable_unref(job->timer);
    TAILQ_REMOVE(&job->keeper->jobs, job, link);
    strv_free(job->blocked);
    tap_free(job->tap);
    free(job->path);
    free(job->caller);
    free(job->summary);
    free(job->request);
    free(job);
}
DEFINE_CLEANUP(Job *, job_free)

bool job_is_active(const Job *job) {
    return !job->done || channel_is_flowing(&job->channels[1]) || channel_is_flowing(&job->channels[2]) ||
           !TAILQ_EMPTY(&job->calls);
}

/* Nobody was given the handle of a file call. */
static bool is_disposable(const Job *job) {
    return !job_is_active(job) && job->operation != OPERATION_COMMAND && job->overflow == OVERFLOW_DROP_NEWEST;
}

static uint64_t buffered(const Job *job) {
    return job->channels[0].data.size + job->channels[1].data.size + job->channels[2].data.size;
}

bool jobs_make_room(Keeper *keeper, uint64_t size) {
    size_t finished = 0;
    const Job *counted;

    TAILQ_FOREACH (counted, &keeper->jobs, link) {
        size += buffered(counted);
        finished += !job_is_active(counted);
    }
    TAILQ_FOREACH_SAFE (job, &keeper->jobs, link) {
        bool in_the_way = finished > JOBS_FINISHED_MAX || (size > BUFFERED_MAX && buffered(job) > 0);

        if (job_is_active(job) || !(in_the_way || is_disposable(job)))
            continue;
        size -= buffered(job);
        finished--;
        job_free(job);
    }
    return size <= BUFFERED_MAX;
}

static int admit(Keeper *keeper, Operation operation, Error *error) {
    size_t active = 0;
    const Job *job;

    int r = keeper_check_open(keeper, operation == OPERATION_COMMAND, error);
    if (r < 0)
        return r;

    if (operation == OPERATION_COMMAND && keeper->ledger.commands >= keeper->limits.of[LIMIT_COMMANDS]) {
        Breach breach = breach_of_limit(keeper, LIMIT_COMMANDS, NULL);

        breach_record(keeper, &breach, 0);
        return error_set(error, ERROR_LIMIT_EXCEEDED, "%s", breach_sentence(&breach, "The task").text);
    }
    TAILQ_FOREACH (job, &keeper->jobs, link)
        active += job_is_active(job);
    if (active >= JOBS_RUNNING_MAX)
        return error_set(error, ERROR_BUSY, "%d commands and transfers are running in this task, which is the limit",
                         JOBS_RUNNING_MAX);
    if (!jobs_make_room(keeper, 0))
        return error_set(error, ERROR_BUSY, "the task holds 64M of unread output, which is the limit");
    return 0;
}

static int add_environment(const Keeper *keeper, const Message *request, Draft *draft) {
    AUTO(strv_freep) char **environment = NULL;
    int r = 0;

    if (message_flag(request, FIELD_TERMINAL))
        r = strv_append(&environment, "TERM=xterm-256color");
    STRV_FOREACH (variable, keeper->environment)
        if (r >= 0)
            r = strv_assign(&environment, *variable);
    FIELD_FOREACH (value, request)
        if (r >= 0 && value.field == FIELD_ENVIRONMENT)
            r = strv_assign(&environment, value.data);
    draft_texts(draft, FIELD_ENVIRONMENT, environment);
    return r;
}

static int send_start(const Job *job, const Message *request) {
    static const Field fields[] = {FIELD_ARGUMENT, FIELD_DIRECTORY, FIELD_TERMINAL,      FIELD_ROWS,     FIELD_COLUMNS,
                                   FIELD_PATH,     FIELD_OFFSET,    FIELD_LENGTH,        FIELD_APPEND,   FIELD_MODE,
                                   FIELD_FOLLOW,   FIELD_EXCLUDE,   FIELD_RECURSIVE,     FIELD_AS_LAYER, FIELD_ARCHIVE,
                                   FIELD_SNAPSHOT, FIELD_LIST,      FIELD_SCRATCH_DEVICE};
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_START, job->handle);

    draft_number(&draft, FIELD_OPERATION, job->operation);
    draft_number(&draft, FIELD_BYTES, job->channels[0].data.size);
    if (job->operation == OPERATION_COMMAND && !message_text(request, FIELD_DIRECTORY))
        draft_text(&draft, FIELD_DIRECTORY, message_text(&job->keeper->spec.message, FIELD_IMAGE_DIRECTORY));
    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        draft_copy(&draft, request, fields[i]);

    int r = job->operation == OPERATION_COMMAND ? add_environment(job->keeper, request, &draft) : 0;
    return r < 0 ? r : link_send(init_link(job->keeper, job->operation), &draft);
}

static int on_timeout(sd_event_source *source, uint64_t now, void *userdata) {
    Job *job = userdata;
    Breach breach = {"TimeoutSec", "time", "timeout", QUANTITY_TIME, job->timeout};

    breach_record(job->keeper, &breach, job->handle);
    job_kill(job, &breach);
    return 0;
}

static void choose_bounds(Job *job, const Message *request) {
    bool is_stream = job->operation == OPERATION_IMPORT || job->operation == OPERATION_EXPORT;

    job->overflow = is_stream || message_flag(request, FIELD_LOSSLESS) ? OVERFLOW_WAIT : OVERFLOW_DROP_OLDEST;
    if (request->type != MESSAGE_SPAWN && !is_stream)
        job->overflow = OVERFLOW_DROP_NEWEST;
    job->output_max =
        message_number(request, FIELD_LENGTH, job->operation == OPERATION_COMMAND ? OUTPUT_MAX : READ_MAX);
    job->timeout = message_number(request, FIELD_TIMEOUT, UNLIMITED);
}

int job_start(Keeper *keeper, Operation operation, const Message *request, Job **ret, Error *error) {
    int r = admit(keeper, operation, error);
    if (r < 0)
        return r;

    AUTO(job_freep) Job *job = malloc(sizeof(Job));
    if (!job)
        return error_oom(error);
    *job = (Job){
        .keeper = keeper,
        .handle = keeper->last_handle + 1,
        .operation = operation,
        .path = strdup(message_text(request, FIELD_PATH) ?: ""),
        .caller = strdup(message_text(request, FIELD_CALLER) ?: ""),
        .channels = {channel_new(job, 0), channel_new(job, 1), channel_new(job, 2)},
        .started = now_usec(CLOCK_MONOTONIC),
    };
    TAILQ_INIT(&job->calls);
    TAILQ_INSERT_TAIL(&keeper->jobs, job, link);
    if (!job->path || !job->caller || rejoin_remember(job, request) < 0)
        return error_oom(error);
    choose_bounds(job, request);

    r = channel_add_input(&job->channels[0], request, error);
    if (r < 0)
        return r;
    job->channels[0].ending = job->overflow == OVERFLOW_DROP_NEWEST || message_value(request, FIELD_DATA).data;

    keeper->last_handle = job->handle;
    if (operation == OPERATION_COMMAND && (r = group_new(keeper, job->handle, &job->group, error)) < 0)
        return r;
    watch_wake(keeper);
    if ((r = timer_set(keeper->event, &job->timer, job->timeout, on_timeout, job)) < 0)
        return error_errno(error, r, "cannot start the job's clock");

    /* The record comes first: nothing runs that is not in the trail. */
    if (operation == OPERATION_COMMAND) {
        keeper->ledger.commands++;
        keeper_save(keeper);
        outcome_record_command(job, request);
    }
    if ((r = send_start(job, request)) < 0)
        return error_errno(error, r, "cannot reach cordon-init");

    job_update(job);
    *ret = TAKE_PTR(job);
    return 0;
}

/* A dead process belongs to its tracer, and another command can be one that never lets it go. Then init hears nothing.
 */
static int on_silence(sd_event_source *source, uint64_t now, void *userdata) {
    Job *job = userdata;

    if (group_is_empty(job->keeper, job->group) ||
        timer_set(job->keeper->event, &job->timer, SETTLE_PATIENCE_USEC, on_silence, job) < 0)
        job_abandon(job);
    return 0;
}

void job_kill(Job *job, const Breach *breach) {
    if (job->done || job->killed)
        return;
    job->killed = true;
    if (breach && !job->exited)
        job->breach = *breach;
    if (job->group)
        group_kill(job->keeper, job->group);
    if (job->group && !job->exited)
        (void) timer_set(job->keeper->event, &job->timer, SETTLE_PATIENCE_USEC, on_silence, job);

    /* The process may not be in its cgroup yet, and that of a file call has none of its own. */
    Draft draft = draft_new(MESSAGE_SIGNAL, job->handle);
    draft_number(&draft, FIELD_SIGNAL, SIGKILL);
    (void) link_send(init_link(job->keeper, job->operation), &draft);
}

void job_update(Job *job) {
    for (int i = 0; i < 3; i++)
        channel_move(&job->channels[i]);
    TAILQ_FOREACH_SAFE (call, &job->calls, link)
        call_try(call);
}

static void finish(Job *job) {
    Keeper *keeper = job->keeper;

    job->done = true;
    /* Finished jobs are forgotten in the order in which they finished. */
    TAILQ_REMOVE(&keeper->jobs, job, link);
    TAILQ_INSERT_TAIL(&keeper->jobs, job, link);
    job->timer = sd_event_source_disable_unref(job->timer);
    witness_look(keeper);
    outcome_settle(job);
    job->group = NULL;
    job_update(job);
    groups_prune(keeper);

    if (message_flag(&keeper->spec.message, FIELD_ONE_SHOT) && job->handle == 1)
        keeper_end(keeper, RESULT_FINISHED);
    if (is_disposable(job))
        job_free(job);
    keeper_update(keeper);
}

static int settle(sd_event_source *source, uint64_t now, void *userdata) {
    Job *job = userdata;

    bool dying = job->killed && job->group && !group_is_empty(job->keeper, job->group);
    if (dying)
        group_kill(job->keeper, job->group);
    if ((!dying && !job->syncing) || now > job->exited_at + SETTLE_PATIENCE_USEC ||
        timer_set(job->keeper->event, &job->timer, dying ? DEATH_POLL_USEC : SETTLE_PATIENCE_USEC, settle, job) < 0)
        finish(job);
    return 0;
}

void job_resume(Job *job) {
    if (!job || !job->syncing || job->done)
        return;
    job->syncing = false;
    (void) settle(NULL, now_usec(CLOCK_MONOTONIC), job);
}

static int receive_exit(Job *job, const Message *message) {
    uint64_t signal = message_number(message, FIELD_SIGNAL, 0), status = message_number(message, FIELD_STATUS, 0);

    if (signal > 64 || status > 255)
        return -EBADMSG;
    job->signal = (int) signal;
    job->status = (int) (signal > 0 ? 128 + signal : status);
    job->failed = message_text(message, FIELD_MESSAGE);
    if (job->failed)
        message_error(message, &job->error);

    /* First, so that the gate catches up while we do. */
    job->syncing = job->operation == OPERATION_COMMAND && gate_sync(job->keeper, job->handle);
    if (job->operation == OPERATION_COMMAND)
        witness_settle(job->keeper);
    watch_check(job->keeper, job);
    job->exited = true;
    job->exited_at = now_usec(CLOCK_MONOTONIC);
    return settle(NULL, job->exited_at, job);
}

int job_receive(Job *job, const Message *message) {
    uint64_t stream = message_number(message, FIELD_STREAM, 0);

    if (stream > 2)
        return -EBADMSG;
    /* An outlet can outlast its command. */
    if (job->exited && !(job->channels[stream].bypass == BYPASS_ON && message->type == MESSAGE_CLOSE))
        return 0;
    if (message->type == MESSAGE_EXITED)
        return receive_exit(job, message);

    int r = channel_receive(&job->channels[stream], message);
    if (r < 0)
        return r;
    if (job->operation == OPERATION_EXPORT && !job->killed &&
        job->channels[1].total > EXPORT_MAX(job->keeper->limits.of[LIMIT_SCRATCH])) {
        Breach breach = breach_of_limit(job->keeper, LIMIT_SCRATCH, "disk");

        breach_record(job->keeper, &breach, 0);
        job_kill(job, &breach);
    }
    job_update(job);
    if (job->done)
        keeper_update(job->keeper);
    return 0;
}

void job_abandon(Job *job) {
    if (job->done)
        return;
    if (!job->exited) {
        job->exited = job->killed = true;
        job->exited_at = now_usec(CLOCK_MONOTONIC);
        job->signal = SIGKILL;
        job->status = 128 + SIGKILL;
    }
    finish(job);
}
