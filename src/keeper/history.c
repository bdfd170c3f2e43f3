#include "keeper/history.h"

static void on_store_change(void *userdata) {
    Keeper *keeper = userdata;
    Draft draft = draft_new(MESSAGE_STATE, 0);

    keeper->ledger.store_used = keeper->history->store.used;
    keeper_save(keeper);
    clients_broadcast(keeper, &draft, false);
}

int history_start(Keeper *keeper) {
    History *history = keeper->history = malloc(sizeof(History));
    if (!history)
        return -ENOMEM;

    *history = (History){
        .store = {KEEPER_FD_STORE, .limit = keeper->limits.of[LIMIT_SNAPSHOTS], .on_change = on_store_change, keeper},
        .awaits_files = message_text(&keeper->spec.message, FIELD_PARENT_TASK),
    };
    TAILQ_INIT(&history->snapshots);
    TAILQ_INIT(&history->pause.waiting);
    return 0;
}

void history_note_room(Keeper *keeper, const Message *request) {
    keeper->history->store.room = message_number(request, FIELD_ROOM, keeper->history->store.room);
}

void history_forget_client(Client *client) {
    pause_forget_client(client);
    if (client->keeper->history->awaits_files)
        fork_abandon(client->keeper);
}

const char *history_caller(const Message *request) {
    return message_text(request, FIELD_CALLER) ?: "cordond";
}

void history_record(Keeper *keeper, const Message *request, Record *record, const Error *failure) {
    if (failure)
        record->priority = LOG_WARNING;
    record_text(record, "CORDON_SNAPSHOT", message_text(request, FIELD_SNAPSHOT));
    record_text(record, "CORDON_RESULT", failure ? "failed" : "done");
    record_text(record, "CORDON_CALLER", history_caller(request));
    journal_write(keeper->journal, record);
}

/* What could not be kept stays in the chain as an empty archive, so that no diff passes for a true one without it. Only
 * one such, for "/", follows a chain that is too long. */
static void on_import_end(Job *job) {
    History *history = job->keeper->history;
    size_t length = chain_length(history->baseline);
    Tap *tap = job->tap;

    if (job->failed || length > BASELINE_LENGTH_MAX)
        return;
    if (length == BASELINE_LENGTH_MAX) {
        archive_clear(tap->sink);
        strcpy(tap->sink->path, "/"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): no path is shorter */
        error_format(&tap->error, ERROR_LIMIT_EXCEEDED, "%d copies are kept, which is the limit", BASELINE_LENGTH_MAX);
        tap->failed = true;
    }
    tap->sink->previous = history->baseline;
    history->baseline = archive_ref(tap->sink);
    if (!tap->failed)
        return;

    Record record = record_new(AUDIT_SNAPSHOT, "What was copied into %s could not be kept for diff: %s.", job->path,
                               tap->error.message);
    record.priority = LOG_WARNING;
    record_text(&record, "CORDON_OPERATION", "keep");
    record_text(&record, "CORDON_PATH", job->path);
    record_text(&record, "CORDON_RESULT", "failed");
    record_text(&record, "CORDON_CALLER", job->caller);
    journal_write(job->keeper->journal, &record);
}

int history_follow_import(Job *job, const Message *request) {
    if (job->operation != OPERATION_IMPORT || !message_number(request, FIELD_BASELINE, true))
        return 0;

    AUTO(archive_unrefp)
    Archive *copy = archive_new(&job->keeper->history->store, isempty(job->path) ? "." : job->path);
    return copy ? tap_copy_input(job, copy, on_import_end) : -ENOMEM;
}

int history_find(const Keeper *keeper, const Message *request, Snapshot **ret, Error *error) {
    const char *name = message_text(request, FIELD_SNAPSHOT) ?: "";
    Snapshot *snapshot;

    TAILQ_FOREACH (snapshot, &keeper->history->snapshots, link)
        if (streq(snapshot->name, name)) {
            *ret = snapshot;
            return 0;
        }
    return error_set(error, ERROR_NO_SUCH_SNAPSHOT, "task %s has no snapshot \"%.100s\"", keeper->spec.id, name);
}

/* Nobody is given its handle. */
static int start_job(Keeper *keeper, const Held *request, Archive *source, Archive *sink, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPAWN, 0);
    Job *job;

    draft_text(&draft, FIELD_PATH, "/");
    draft_copy(&draft, &request->message, FIELD_CALLER);
    int r = tap_start(keeper, sink ? OPERATION_SAVE : OPERATION_RESTORE, &draft, source, sink, pause_end, &job, error);
    if (r >= 0)
        job->overflow = OVERFLOW_DROP_NEWEST;
    return r;
}

int history_save(Keeper *keeper, Held *request, Error *error) {
    AUTO(archive_unrefp) Archive *files = archive_new(&keeper->history->store, "/");

    return files ? start_job(keeper, request, NULL, files, error) : error_oom(error);
}

int history_restore(Keeper *keeper, const Held *request, Archive *files, Error *error) {
    return start_job(keeper, request, files, NULL, error);
}
