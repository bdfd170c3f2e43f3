#include "keeper/init.h"

#include "keeper/tier.h"

/* init sends nothing larger than a chunk of output. */
#define INIT_MESSAGE_MAX (STREAM_CHUNK + 4 * KIB)

static Link *runtime;
static unsigned starting;

Link *init_link(const Keeper *keeper, Operation operation) {
    return operation == OPERATION_COMMAND && keeper->tier->runtime ? runtime : keeper->init;
}

/* No command has run yet, so these are still cordon's own words. */
static int on_first_message(Keeper *keeper, const Message *message) {
    if (message->type != MESSAGE_READY) {
        keeper_fail(keeper, message_text(message, FIELD_MESSAGE) ?: "cordon-init did not start");
        return 0;
    }
    if (--starting > 0)
        return 0;
    keeper->ready = true;
    timeline_book(&keeper->ledger.timeline, STEP_INIT);

    Draft draft = draft_new(MESSAGE_READY, 0);
    return link_send(keeper->startup, &draft);
}

static int on_message(Link *link, const Message *message, void *userdata) {
    Keeper *keeper = userdata;

    if (!keeper->ready)
        return on_first_message(keeper, message);
    if (link == runtime && message->id == 0)
        return keeper->tier->runtime->receive(keeper, message);

    Job *job = job_find(keeper, message->id);
    if (job)
        return link == init_link(keeper, job->operation) ? job_receive(job, message) : -EBADMSG;
    /* It may be late news of a job that we have given up on. */
    return message->id <= keeper->last_handle ? 0 : -EBADMSG;
}

static Error cause_of_close(const char *process, int code) {
    Error cause;

    error_format(&cause, ERROR_FAILED, "%s %s", process, code == -ECONNRESET ? "died" : "broke the protocol");
    return cause;
}

static void on_close(Link *link, int code, void *userdata) {
    Keeper *keeper = userdata;
    Error cause = cause_of_close(keeper->tier->process, code);

    keeper->init = link_free(keeper->init);
    if (keeper->tier->explain)
        keeper->tier->explain(keeper, &cause);
    keeper_fail(keeper, cause.message);
    (void) sd_event_exit(keeper->event, 0);
}

/* In a task that has ended this is how its commands go, and its files can still be collected. */
static void on_runtime_close(Link *link, int code, void *userdata) {
    Keeper *keeper = userdata;
    Error cause = cause_of_close(keeper->tier->runtime->process, code);

    runtime = link_free(runtime);
    if (keeper->ledger.state != TASK_ENDED) {
        keeper->tier->runtime->explain(keeper, &cause);
        keeper_fail(keeper, cause.message);
    }
    /* Each may free other jobs, and moves to the end of the list. */
    for (Job *job = TAILQ_FIRST(&keeper->jobs); job;)
        if (job->operation == OPERATION_COMMAND && !job->done) {
            job_abandon(job);
            job = TAILQ_FIRST(&keeper->jobs);
        } else
            job = TAILQ_NEXT(job, link);
}

static Draft describe_jobs(const Keeper *keeper) {
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    draft_copy(&draft, &keeper->spec.message, FIELD_COMMAND_FILTER);
    draft_copy(&draft, &keeper->spec.message, FIELD_FIRST_CPU);
    draft_number(&draft, FIELD_CPU_COUNT, limits_cpu_count(&keeper->limits));
    draft_number(&draft, FIELD_DESCRIPTORS_MAX, keeper->limits.of[LIMIT_DESCRIPTORS]);
    return draft;
}

/* That init has to do for itself what setup does for the other. */
static int connect_runtime(Keeper *keeper) {
    AUTO(draft_done) Draft draft = describe_jobs(keeper);
    const Message *spec = &keeper->spec.message;

    draft_copy(&draft, spec, FIELD_TASK_FILTER);
    draft_number(&draft, FIELD_UID, message_flag(spec, FIELD_AS_ROOT) ? 0 : keeper->ledger.keeper_uid);
    draft_number(&draft, FIELD_PROCESSES_MAX, keeper->limits.of[LIMIT_PROCESSES]);
    starting++;
    return link_new(keeper->event, stream_new(KEEPER_FD_RUNTIME, INIT_MESSAGE_MAX, false), on_message, on_runtime_close,
                    keeper, &runtime)
               ?: link_send(runtime, &draft);
}

int init_connect(Keeper *keeper) {
    AUTO(draft_done) Draft draft = describe_jobs(keeper);

    starting++;
    return link_new(keeper->event, stream_new(KEEPER_FD_INIT, INIT_MESSAGE_MAX, false), on_message, on_close, keeper,
                    &keeper->init)
               ?: link_send(keeper->init, &draft) ?: keeper->tier->runtime ? connect_runtime(keeper) : 0;
}

void init_disconnect(Keeper *keeper) {
    keeper->init = link_free(keeper->init);
    runtime = link_free(runtime);
}
