/* The requests about snapshots. Each waits for the one before it, so a snapshot that was found stays until it ends. */

#include <time.h>

#include "keeper/call.h"
#include "keeper/history.h"
#include "policy/name.h"

/* The task is frozen for as long, if its changes are read slowly. */
#define DIFF_PATIENCE_USEC (5 * USEC_PER_MINUTE)
#define COMMIT_PATIENCE_USEC USEC_PER_HOUR

static const char *name_of(const Message *request) {
    return message_text(request, FIELD_SNAPSHOT) ?: "";
}

static void describe(const Snapshot *snapshot, Draft *draft) {
    draft_text(draft, FIELD_NAME, snapshot->name);
    draft_number(draft, FIELD_SIZE, snapshot->files->size);
    draft_number(draft, FIELD_CREATED, snapshot->created);
}

static Snapshot *add_snapshot(History *history, const char *name, Archive *files) {
    AUTO_FREE Snapshot *snapshot = malloc(sizeof(Snapshot));
    char *copy = snapshot ? strdup(name) : NULL;
    if (!copy)
        return NULL;

    *snapshot = (Snapshot){copy, now_usec(CLOCK_REALTIME), archive_ref(files), archive_ref(history->baseline)};
    TAILQ_INSERT_TAIL(&history->snapshots, snapshot, link);
    return TAKE_PTR(snapshot);
}

static void end_taking(Keeper *keeper, Held *request, const Job *job, const Error *failure) {
    const char *name = name_of(&request->message), *caller = history_caller(&request->message);
    const Snapshot *snapshot = failure ? NULL : add_snapshot(keeper->history, name, job->tap->sink);
    Error error = failure ? *failure : (Error){ERROR_FAILED, "the keeper is out of memory"};
    Record record;

    if (snapshot) {
        Draft draft = draft_new(MESSAGE_REPLY, 0);

        record = record_new(AUDIT_SNAPSHOT, "%s took the snapshot %s (%s).", caller, name,
                            quantity_format_rounded(QUANTITY_SIZE, snapshot->files->size).text);
        record_number(&record, "CORDON_BYTES", snapshot->files->size);
        describe(snapshot, &draft);
        held_reply(request, &draft);
    } else {
        if (job) {
            archive_clear(job->tap->sink);
            store_report(&keeper->history->store);
        }
        record = record_new(AUDIT_SNAPSHOT, "%s could not take the snapshot %s: %s.", caller, name, error.message);
        error_prefix(&error, "cannot take the snapshot \"%s\"", name);
        held_refuse(request, &error);
    }
    record_text(&record, "CORDON_OPERATION", "create");
    history_record(keeper, &request->message, &record, snapshot ? NULL : &error);
}

int snapshot_take(Client *client, const Message *request, Error *error) {
    static const PauseKind taking = {false, history_save, end_taking};
    const Snapshot *snapshot;
    size_t count = 0;

    int r = name_check("snapshot name", name_of(request), error);
    if (r < 0)
        return r;
    TAILQ_FOREACH (snapshot, &client->keeper->history->snapshots, link) {
        if (streq(snapshot->name, name_of(request)))
            return error_set(error, ERROR_NAME_IN_USE, "task %s has a snapshot \"%s\" already; remove it first",
                             client->keeper->spec.id, snapshot->name);
        count++;
    }
    if (count >= SNAPSHOTS_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the task has %d snapshots, which is the limit", SNAPSHOTS_MAX);
    return pause_start(client, request, &taking, error);
}

static int begin_rollback(Keeper *keeper, Held *request, Error *error) {
    History *history = keeper->history;
    Snapshot *snapshot;

    int r = history_find(keeper, &request->message, &snapshot, error)
                ?: history_restore(keeper, request, snapshot->files, error);
    if (r < 0)
        return r;
    archive_unref(history->baseline);
    history->baseline = archive_ref(snapshot->baseline);
    return 0;
}

static void end_rollback(Keeper *keeper, Held *request, const Job *job, const Error *failure) {
    const char *name = name_of(&request->message), *caller = history_caller(&request->message);
    Record record;

    if (failure) {
        Error error = *failure;

        error_prefix(&error, "the rollback to \"%s\" failed and can be repeated; %s", name,
                     job ? "the files may be only partly back" : "the files are untouched");
        record = record_new(AUDIT_ROLLBACK, "For %s, %s.", caller, error.message);
        held_refuse(request, &error);
    } else {
        Draft draft = draft_new(MESSAGE_REPLY, 0);

        record = record_new(AUDIT_ROLLBACK, "%s ended the task's processes and rolled it back to %s.", caller, name);
        held_reply(request, &draft);
    }
    history_record(keeper, &request->message, &record, failure);
}

int snapshot_roll_back(Client *client, const Message *request, Error *error) {
    static const PauseKind rollback = {true, begin_rollback, end_rollback};

    return history_find(client->keeper, request, &(Snapshot *){NULL}, error)
               ?: pause_start(client, request, &rollback, error);
}

int snapshot_list(Client *client, const Message *request, Error *error) {
    Draft draft = draft_new(MESSAGE_REPLY, request->id);
    const Snapshot *snapshot;

    TAILQ_FOREACH (snapshot, &client->keeper->history->snapshots, link) {
        draft_bytes(&draft, FIELD_ENTRY, NULL, 0);
        describe(snapshot, &draft);
    }
    client_reply(client, request->id, &draft, NULL, 0);
    return 0;
}

int snapshot_remove(Client *client, const Message *request, Error *error) {
    Snapshot *snapshot;

    int r = history_find(client->keeper, request, &snapshot, error);
    if (r < 0)
        return r;

    Record record = record_new(AUDIT_SNAPSHOT, "%s removed the snapshot %s.", history_caller(request), snapshot->name);
    record_text(&record, "CORDON_OPERATION", "remove");
    record_number(&record, "CORDON_BYTES", snapshot->files->size);
    history_record(client->keeper, request, &record, NULL);

    TAILQ_REMOVE(&client->keeper->history->snapshots, snapshot, link);
    archive_unref(snapshot->files);
    archive_unref(snapshot->baseline);
    free(snapshot->name);
    free(snapshot);

    Draft draft = draft_new(MESSAGE_REPLY, request->id);
    client_reply(client, request->id, &draft, NULL, 0);
    return 0;
}

static const char *path_of(const Message *request) {
    const char *path = message_text(request, FIELD_PATH);

    return isempty(path) ? TASK_WORKSPACE : path;
}

static int begin_diff(Keeper *keeper, Held *request, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPAWN, 0);
    const Message *message = &request->message;
    Snapshot *snapshot = NULL;
    Job *job;

    if (!request->client)
        return error_set(error, ERROR_FAILED, "cordond has gone");
    int r = message_text(message, FIELD_SNAPSHOT) ? history_find(keeper, message, &snapshot, error) : 0;
    if (r < 0)
        return r;

    draft_text(&draft, FIELD_PATH, path_of(message));
    draft_number(&draft, FIELD_TIMEOUT, message_number(message, FIELD_TIMEOUT, DIFF_PATIENCE_USEC));
    draft_number(&draft, FIELD_LENGTH, OUTPUT_MAX);
    draft_copy(&draft, message, FIELD_CALLER);
    draft_copy(&draft, message, FIELD_SNAPSHOT);
    draft_copy(&draft, message, FIELD_LIST);
    r = tap_start(keeper, OPERATION_DIFF, &draft, snapshot ? snapshot->files : keeper->history->baseline, NULL,
                  pause_end, &job, error);
    if (r < 0)
        return r;

    if (message->type == MESSAGE_DIFF) {
        Draft reply = draft_new(MESSAGE_REPLY, 0);

        draft_number(&reply, FIELD_HANDLE, job->handle);
        held_reply(request, &reply);
        return 0;
    }
    job->overflow = OVERFLOW_DROP_NEWEST;
    if (call_start(job, request->client, message, UNLIMITED, error) < 0)
        held_refuse(request, error);
    return 0;
}

static void end_diff(Keeper *keeper, Held *request, const Job *job, const Error *failure) {
    const char *path = path_of(&request->message), *caller = history_caller(&request->message);
    Record record =
        failure ? record_new(AUDIT_DIFF, "%s could not read the changes under %s: %s.", caller, path, failure->message)
                : record_new(AUDIT_DIFF, "%s read the changes under %s.", caller, path);

    record_text(&record, "CORDON_PATH", path);
    record_number(&record, "CORDON_BYTES", job ? job->channels[1].total - job->channels[1].dropped : 0);
    history_record(keeper, &request->message, &record, failure);
    if (!job)
        held_refuse(request, failure);
}

int snapshot_compare(Client *client, const Message *request, Error *error) {
    static const PauseKind diff = {false, begin_diff, end_diff};

    int r =
        message_text(request, FIELD_SNAPSHOT) ? history_find(client->keeper, request, &(Snapshot *){NULL}, error) : 0;
    return r < 0 ? r : pause_start(client, request, &diff, error);
}

static int begin_commit(Keeper *keeper, Held *request, Error *error) {
    static const Field fields[] = {FIELD_PATH, FIELD_CALLER, FIELD_AS_LAYER, FIELD_EXCLUDE};
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPAWN, 0);
    Job *job;

    if (!request->client)
        return error_set(error, ERROR_FAILED, "cordond has gone");
    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        draft_copy(&draft, &request->message, fields[i]);
    draft_number(&draft, FIELD_TIMEOUT, COMMIT_PATIENCE_USEC);
    int r = tap_start(keeper, OPERATION_EXPORT, &draft, NULL, NULL, pause_end, &job, error);
    if (r < 0)
        return r;

    Draft reply = draft_new(MESSAGE_REPLY, 0);
    draft_number(&reply, FIELD_HANDLE, job->handle);
    held_reply(request, &reply);
    return 0;
}

/* Its record is that of any export. */
static void end_commit(Keeper *keeper, Held *request, const Job *job, const Error *failure) {
    if (!job)
        held_refuse(request, failure);
}

int snapshot_commit(Client *client, const Message *request, Error *error) {
    static const PauseKind commit = {false, begin_commit, end_commit};

    return pause_start(client, request, &commit, error);
}
