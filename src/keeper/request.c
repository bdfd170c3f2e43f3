/* The table of what cordond may ask of a keeper. cordond has checked each request's form and size. */

#include "keeper/request.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/fd.h"
#include "keeper/call.h"
#include "keeper/gate.h"
#include "keeper/history.h"
#include "keeper/init.h"
#include "keeper/rejoin.h"

typedef struct Request {
    Keeper *keeper;
    Client *client;
    const Message *message;
    Operation operation; /* that it starts */
    Job *job;            /* that it names */
    const char *caller;
} Request;

static int reply(const Request *request) {
    Draft draft = draft_new(MESSAGE_REPLY, request->message->id);

    client_reply(request->client, request->message->id, &draft, NULL, 0);
    return 0;
}

static int handle_claim(const Request *request, Error *error) {
    int r = keeper_claim(request->keeper, request->message, error);

    return r < 0 ? r : reply(request);
}

static bool has_done_last_job(const Keeper *keeper) {
    const Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (job->is_last && job->done)
            return true;
    return false;
}

static int handle_stop(const Request *request, Error *error) {
    TaskResult result = message_flag(request->message, FIELD_CLOSE) ? RESULT_ABANDONED : RESULT_STOPPED;
    const char *creator = message_text(&request->keeper->spec.message, FIELD_BOUND_TO);
    const char *sender = message_text(request->message, FIELD_BOUND_TO);

    if (result == RESULT_STOPPED ? creator && sender && streq(creator, sender) : has_done_last_job(request->keeper))
        result = RESULT_FINISHED;
    keeper_end(request->keeper, result);
    if (request->keeper->ledger.held)
        return error_set(error, ERROR_TASK_FROZEN,
                         "task %s is held because of a blocked connection; another caller can stop or thaw it",
                         request->keeper->spec.id);
    return reply(request);
}

static int handle_expose(const Request *request, Error *error) {
    int r = keeper_check_open(request->keeper, request->keeper->ledger.state == TASK_ENDED, error);

    return r < 0 ? r : gate_expose(request->client, request->message, error);
}

static int handle_freeze(const Request *request, Error *error) {
    int r = keeper_freeze(request->keeper, request->message->type == MESSAGE_FREEZE, request->caller, error);

    return r < 0 ? r : reply(request);
}

static int handle_annotate(const Request *request, Error *error) {
    const char *text = message_text(request->message, FIELD_MESSAGE) ?: "";
    Record record = record_new(AUDIT_NOTE, "%s notes: %s", request->caller, text);

    record_text(&record, "CORDON_NOTE", text);
    record_text(&record, "CORDON_CALLER", request->caller);
    FIELD_FOREACH (value, request->message) {
        const char *equals = value.field == FIELD_NOTE ? strchr(value.data, '=') : NULL;
        char field[65];

        if (!equals)
            continue;
        snprintf(field, sizeof(field), "CORDON_NOTE_%.*s", (int) (equals - value.data), value.data);
        for (char *c = field; *c; c++)
            *c = (char) (isalnum((unsigned char) *c) ? toupper((unsigned char) *c) : '_');
        record_text(&record, field, equals + 1);
    }
    journal_write(request->keeper->journal, &record);
    return reply(request);
}

static int handle_list_commands(const Request *request, Error *error) {
    Draft draft = draft_new(MESSAGE_REPLY, request->message->id);

    rejoin_list(request->keeper, &draft);
    client_reply(request->client, request->message->id, &draft, NULL, 0);
    return 0;
}

static int rejoin_run(const Request *request, Job *job, Error *error) {
    bool ends_task = message_flag(&request->keeper->spec.message, FIELD_ONE_SHOT) && job->handle == 1;

    int r = call_start(job, request->client, request->message, UNLIMITED, error);
    if (r >= 0 && ends_task)
        request->keeper->unanswered = false;
    if (r >= 0 && ends_task && job->done)
        keeper_end(request->keeper, RESULT_FINISHED);
    return r;
}

/* Starts a job, and answers when it is done. */
static int handle_run(const Request *request, Error *error) {
    Job *job = rejoin_find(request->keeper, request->message);
    if (job)
        return rejoin_run(request, job, error);

    int r = job_start(request->keeper, request->operation, request->message, &job, error);
    if (r >= 0)
        r = call_start(job, request->client, request->message, UNLIMITED, error);
    if (r < 0 && request->message->type == MESSAGE_EXEC && request->keeper->ledger.commands == 0 &&
        message_flag(&request->keeper->spec.message, FIELD_ONE_SHOT))
        keeper_end(request->keeper, RESULT_FINISHED);
    return r;
}

/* Starts a job, and answers with its handle. */
static int handle_spawn(const Request *request, Error *error) {
    Job *job = rejoin_find(request->keeper, request->message);

    int r = job ? 0 : job_start(request->keeper, request->operation, request->message, &job, error);
    if (r < 0)
        return r;
    /* What was written to a volume is safe only when the task is gone. */
    job->is_last =
        message_flag(request->message, FIELD_LAST) && !message_text(&request->keeper->spec.message, FIELD_VOLUME);
    if (history_follow_import(job, request->message) < 0) {
        job_kill(job, NULL);
        return error_oom(error);
    }

    Draft draft = draft_new(MESSAGE_REPLY, request->message->id);
    draft_number(&draft, FIELD_HANDLE, job->handle);
    client_reply(request->client, request->message->id, &draft, NULL, 0);
    return 0;
}

/* What becomes an image's layer is packed with the files held still. */
static int handle_export(const Request *request, Error *error) {
    return message_flag(request->message, FIELD_AS_LAYER) ? snapshot_commit(request->client, request->message, error)
                                                          : handle_spawn(request, error);
}

static int handle_attach(const Request *request, Error *error) {
    Job *job = request->job;
    int fds[3] = {-1, -1, -1}, r = 0;

    if (job->channels[1].attached || job->overflow == OVERFLOW_DROP_NEWEST)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the streams of handle %" PRIu64 " are taken", job->handle);

    for (int i = 0; i < 3 && r >= 0; i++)
        r = fds[i] = channel_attach(&job->channels[i]);
    if (r >= 0) {
        Draft draft = draft_new(MESSAGE_REPLY, request->message->id);

        job->overflow = OVERFLOW_WAIT;
        client_reply(request->client, request->message->id, &draft, fds, 3);
        job_update(job);
    }
    for (int i = 0; i < 3; i++)
        fd_close(fds[i]);
    return r < 0 ? error_errno(error, r, "cannot make a pipe") : 0;
}

static int handle_wait(const Request *request, Error *error) {
    uint64_t patience =
        message_number(request->message, FIELD_TIMEOUT, request->message->type == MESSAGE_WAIT ? UNLIMITED : 0);

    return call_start(request->job, request->client, request->message, patience, error);
}

static int handle_write_input(const Request *request, Error *error) {
    Job *job = request->job;

    if (job->done && job->failed) {
        *error = job->error;
        return -EIO;
    }

    int r = channel_add_input(&job->channels[0], request->message, error);
    if (r < 0)
        return r;
    job->channels[0].ending |= message_flag(request->message, FIELD_CLOSE);
    job_update(job);
    return call_start(job, request->client, request->message, UNLIMITED, error);
}

static int handle_pass_on(const Request *request, Error *error) {
    Draft draft = draft_new(request->message->type, request->job->handle);

    draft_copy(&draft, request->message, FIELD_SIGNAL);
    draft_copy(&draft, request->message, FIELD_ROWS);
    draft_copy(&draft, request->message, FIELD_COLUMNS);
    int r = link_send(init_link(request->keeper, request->job->operation), &draft);
    return r < 0 ? error_errno(error, r, "cannot reach cordon-init") : reply(request);
}

/* The room has been noted, and cordond waits for no answer. */
static int handle_state(const Request *request, Error *error) {
    return 0;
}

static int handle_history(const Request *request, Error *error) {
    static HistoryHandler *const handlers[] = {
        [MESSAGE_SNAPSHOT] = snapshot_take,
        [MESSAGE_ROLLBACK] = snapshot_roll_back,
        [MESSAGE_LIST_SNAPSHOTS] = snapshot_list,
        [MESSAGE_REMOVE_SNAPSHOT] = snapshot_remove,
        [MESSAGE_DIFF] = snapshot_compare,
        [MESSAGE_READ_DIFF] = snapshot_compare,
        [MESSAGE_SHARE] = fork_share,
        [MESSAGE_ADOPT] = fork_adopt,
    };

    return handlers[request->message->type](request->client, request->message, error);
}

static const struct {
    int (*handle)(const Request *request, Error *error);
    bool names_job, waits;
    Operation operation;
    bool takes_turn; /* while the files are held still */
} requests[] = {
    [MESSAGE_CLAIM] = {handle_claim},
    [MESSAGE_STOP] = {handle_stop},
    [MESSAGE_FREEZE] = {handle_freeze, .takes_turn = true},
    [MESSAGE_THAW] = {handle_freeze, .takes_turn = true},
    [MESSAGE_ANNOTATE] = {handle_annotate},
    [MESSAGE_EXPOSE] = {handle_expose},
    [MESSAGE_EXEC] = {handle_run, .waits = true, .operation = OPERATION_COMMAND, .takes_turn = true},
    [MESSAGE_SPAWN] = {handle_spawn, .operation = OPERATION_COMMAND, .takes_turn = true},
    [MESSAGE_LIST_COMMANDS] = {handle_list_commands},
    [MESSAGE_ATTACH] = {handle_attach, .names_job = true},
    [MESSAGE_READ_OUTPUT] = {handle_wait, .names_job = true, .waits = true},
    [MESSAGE_WRITE_INPUT] = {handle_write_input, .names_job = true, .waits = true},
    [MESSAGE_SIGNAL] = {handle_pass_on, .names_job = true},
    [MESSAGE_RESIZE] = {handle_pass_on, .names_job = true},
    [MESSAGE_WAIT] = {handle_wait, .names_job = true, .waits = true},
    [MESSAGE_READ_FILE] = {handle_run, .waits = true, .operation = OPERATION_READ, .takes_turn = true},
    [MESSAGE_WRITE_FILE] = {handle_run, .waits = true, .operation = OPERATION_WRITE, .takes_turn = true},
    [MESSAGE_LIST_DIRECTORY] = {handle_run, .waits = true, .operation = OPERATION_LIST, .takes_turn = true},
    [MESSAGE_STAT] = {handle_run, .waits = true, .operation = OPERATION_STAT, .takes_turn = true},
    [MESSAGE_REMOVE] = {handle_run, .waits = true, .operation = OPERATION_REMOVE, .takes_turn = true},
    [MESSAGE_IMPORT] = {handle_spawn, .operation = OPERATION_IMPORT, .takes_turn = true},
    [MESSAGE_EXPORT] = {handle_export, .operation = OPERATION_EXPORT, .takes_turn = true},
    [MESSAGE_SNAPSHOT] = {handle_history, .takes_turn = true},
    [MESSAGE_ROLLBACK] = {handle_history, .takes_turn = true},
    [MESSAGE_LIST_SNAPSHOTS] = {handle_history},
    [MESSAGE_REMOVE_SNAPSHOT] = {handle_history, .takes_turn = true},
    [MESSAGE_DIFF] = {handle_history, .takes_turn = true},
    [MESSAGE_READ_DIFF] = {handle_history, .waits = true, .takes_turn = true},
    [MESSAGE_SHARE] = {handle_history, .takes_turn = true},
    [MESSAGE_ADOPT] = {handle_history},
    [MESSAGE_STATE] = {handle_state},
};

int request_dispatch(Client *client, const Message *message, Error *error) {
    if (message->type >= ELEMENTSOF(requests) || !requests[message->type].handle)
        return error_set(error, ERROR_FAILED, "this task was started by an older cordon, which lacks that call");

    Request request = {client->keeper, client, message, requests[message->type].operation,
                       .caller = message_text(message, FIELD_CALLER) ?: "cordond"};
    uint64_t handle = message_number(message, FIELD_HANDLE, 0);

    history_note_room(client->keeper, message);
    if (requests[message->type].takes_turn && pause_is_on(client->keeper))
        return pause_hold(client, message, error);
    if (requests[message->type].names_job && !(request.job = job_find(client->keeper, handle)))
        return error_set(error, ERROR_NO_SUCH_HANDLE, "task %s has no handle %" PRIu64 "%s", client->keeper->spec.id,
                         handle, handle > 0 && handle <= client->keeper->last_handle ? " any more" : "");
    if (requests[message->type].waits && client->keeper->call_count >= CALLS_MAX)
        return error_set(error, ERROR_BUSY, "%d calls are waiting on this task, which is the limit", CALLS_MAX);
    return requests[message->type].handle(&request, error);
}
