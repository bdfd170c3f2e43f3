/* A task's files go to its fork through a pipe between the two keepers, which cordond passes on and does not read. On
 * it each archive is a START with its path and then DATA: the baseline, oldest first, and last the files. A CLOSE ends
 * them. The fork keeps them under keys of its own. */

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "keeper/history.h"

typedef struct Share {
    Archive *baseline, *files;
    size_t index;    /* of the archive that is being sent, in the baseline or past it */
    uint64_t offset; /* in that */
    bool started, ended;
    Buffer pending;
    sd_event_source *pipe;
} Share;

struct Adoption {
    Held *request;
    sd_event_source *pipe;
    Buffer input;
    Archive *chain; /* all that has come */
};

static void share_free(Share *share) {
    if (!share)
        return;
    sd_event_source_disable_unref(share->pipe);
    archive_unref(share->baseline);
    archive_unref(share->files);
    buffer_done(&share->pending);
    free(share);
}
DEFINE_CLEANUP(Share *, share_free)

static int prepare_next(Share *share) {
    size_t length = chain_length(share->baseline);
    AUTO(buffer_done) Buffer data = {0};
    Draft draft;
    int r = 0;

    Archive alone = *(share->index < length ? chain_at(share->baseline, share->index) : share->files);
    alone.previous = NULL;
    share->ended = share->index > length;
    if (share->ended)
        draft = draft_new(MESSAGE_CLOSE, 0);
    else if (!share->started) {
        draft = draft_new(MESSAGE_START, 0);
        draft_text(&draft, FIELD_PATH, alone.path);
    } else {
        r = chain_read(&alone, share->offset, MIN(alone.size - share->offset, STREAM_CHUNK), &data);
        draft = draft_new(MESSAGE_DATA, 0);
        draft_bytes(&draft, FIELD_DATA, buffer_data(&data), data.size);
    }
    explicit_bzero(&alone.key, sizeof(Key));

    share->offset += data.size;
    share->started = share->offset < alone.size;
    if (!share->started) {
        share->index++;
        share->offset = 0;
    }
    r = r ?: draft_seal(&draft, 0);
    buffer_done(&share->pending);
    share->pending = draft.buffer;
    return r;
}

/* After any failure the fork sees the pipe end without a CLOSE. */
static int on_writable(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Share *share = userdata;

    ssize_t n = share->pending.size == 0 && prepare_next(share) < 0
                    ? 0
                    : write(fd, buffer_data(&share->pending), share->pending.size);
    if (n > 0)
        buffer_consume(&share->pending, (size_t) n);
    if (n > 0 ? share->ended && share->pending.size == 0 : n == 0 || errno != EAGAIN)
        share_free(share);
    return 0;
}

static int add_pipe(Keeper *keeper, int *fd, uint32_t events, sd_event_io_handler_t handler, void *userdata,
                    sd_event_source **ret) {
    int r = fd_set_nonblocking(*fd) ?: sd_event_add_io(keeper->event, ret, *fd, events, handler, userdata);

    return r < 0 ? r : sd_event_source_set_io_fd_own(*ret, fd_take(fd) >= 0);
}

static void record_fork(Keeper *keeper, const Message *request, const char *parent, const char *child,
                        const Error *failure) {
    const char *verb = request->type == MESSAGE_SHARE ? "given" : "taken", *caller = history_caller(request);
    Record record = failure ? record_new(AUDIT_FORK, "The files of task %s could not be %s for its fork %s: %s.",
                                         parent, verb, child, failure->message)
                            : record_new(AUDIT_FORK, "The files of task %s were %s for its fork %s, as %s asked.",
                                         parent, verb, child, caller);

    record_text(&record, "CORDON_PARENT_TASK", parent);
    record_text(&record, "CORDON_CHILD_TASK", child);
    history_record(keeper, request, &record, failure);
}

static int give(Client *client, const Message *request, Archive *baseline, Archive *files, Error *error) {
    AUTO(share_freep) Share *share = malloc(sizeof(Share));
    int pair[2];

    if (!share)
        return error_oom(error);
    *share = (Share){archive_ref(baseline), archive_ref(files)};
    if (pipe2(pair, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");

    AUTO_CLOSE int theirs = pair[0], ours = pair[1];
    int r = add_pipe(client->keeper, &ours, EPOLLOUT, on_writable, share, &share->pipe);
    if (r < 0)
        return error_errno(error, r, "cannot make a pipe");
    share = NULL;

    Draft draft = draft_new(MESSAGE_REPLY, request->id);
    record_fork(client->keeper, request, client->keeper->spec.id, message_text(request, FIELD_TASK) ?: "", NULL);
    client_reply(client, request->id, &draft, &theirs, 1);
    return 0;
}

static void end_sharing(Keeper *keeper, Held *request, const Job *job, const Error *failure) {
    Error error = failure ? *failure : (Error){ERROR_FAILED, "its caller has gone"};

    if (!failure && request->client &&
        give(request->client, &request->message, keeper->history->baseline, job->tap->sink, &error) >= 0)
        return;
    record_fork(keeper, &request->message, keeper->spec.id, message_text(&request->message, FIELD_TASK) ?: "", &error);
    held_refuse(request, &error);
}

int fork_share(Client *client, const Message *request, Error *error) {
    static const PauseKind sharing = {false, history_save, end_sharing};
    Keeper *keeper = client->keeper;
    Snapshot *snapshot;

    if (keeper->ledger.held)
        return error_set(error, ERROR_TASK_FROZEN, "task %s is held because of a blocked connection", keeper->spec.id);
    if (!message_text(request, FIELD_SNAPSHOT))
        return pause_start(client, request, &sharing, error);
    return history_find(keeper, request, &snapshot, error)
               ?: give(client, request, snapshot->baseline, snapshot->files, error);
}

static void adoption_free(Adoption *adoption) {
    if (!adoption)
        return;
    sd_event_source_disable_unref(adoption->pipe);
    archive_unref(adoption->chain);
    buffer_done(&adoption->input);
    free(adoption->request);
    free(adoption);
}

/* A fork without its parent's files does not run. */
static void end_adoption(Keeper *keeper, Held *request, const Job *job, const Error *failure) {
    record_fork(keeper, &request->message, message_text(&keeper->spec.message, FIELD_PARENT_TASK), keeper->spec.id,
                failure);
    if (failure) {
        held_refuse(request, failure);
        keeper_fail(keeper, failure->message);
    } else {
        Draft draft = draft_new(MESSAGE_REPLY, 0);

        keeper->history->awaits_files = false;
        held_reply(request, &draft);
    }
    adoption_free(TAKE_PTR(keeper->history->adoption));
}

static int begin_adoption(Keeper *keeper, Held *request, Error *error) {
    History *history = keeper->history;
    Archive *files = history->adoption->chain;

    history->baseline = TAKE_PTR(files->previous);
    return history_restore(keeper, request, files, error);
}

/* Returns 1 at the end. */
static int take_message(History *history, const Message *message, Error *error) {
    Adoption *adoption = history->adoption;
    Value data = message_value(message, FIELD_DATA);
    const char *path = message_text(message, FIELD_PATH);

    if (message->type == MESSAGE_START && !isempty(path) && chain_length(adoption->chain) <= BASELINE_LENGTH_MAX + 1) {
        Archive *archive = archive_new(&history->store, path);
        if (!archive)
            return error_oom(error);
        archive->previous = adoption->chain;
        adoption->chain = archive;
        return 0;
    }
    if (!adoption->chain || (message->type != MESSAGE_DATA && message->type != MESSAGE_CLOSE))
        return error_set(error, ERROR_FAILED, "the parent broke the protocol");
    return message->type == MESSAGE_CLOSE ? 1 : archive_append(adoption->chain, data.data, data.size, error);
}

static int on_readable(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static const PauseKind adopting = {false, begin_adoption, end_adoption};
    Keeper *keeper = userdata;
    Adoption *adoption = keeper->history->adoption;
    Buffer *input = &adoption->input;
    Message message;
    Error error;
    int r = 0;

    ssize_t n = fd_read_some(fd, input, STREAM_CHUNK);
    if (n == -EAGAIN)
        return 0;
    for (bool more = n > 0; more && r == 0; more = n > 0) {
        n = message_parse(buffer_data(input), input->size, 2 * STREAM_CHUNK, &message);
        if (n == 0)
            return 0;
        r = n > 0 ? take_message(keeper->history, &message, &error) : 0;
        buffer_consume(input, (size_t) MAX(n, 0));
    }
    if (r == 0)
        r = error_set(&error, ERROR_TASK_ENDED, "the parent ended before it had given its files");

    AUTO_FREE Held *request = TAKE_PTR(adoption->request);
    adoption->pipe = sd_event_source_disable_unref(adoption->pipe);
    if (r < 0 || pause_start(request->client, &request->message, &adopting, &error) < 0)
        end_adoption(keeper, request, NULL, &error);
    return 0;
}

int fork_adopt(Client *client, const Message *request, Error *error) {
    History *history = client->keeper->history;

    if (!history->awaits_files || history->adoption || client->keeper->closing || request->fd_count != 1)
        return error_set(error, ERROR_TASK_ENDED, "the task is not waiting for its parent's files");
    Adoption *adoption = history->adoption = calloc(1, sizeof(Adoption));
    if (!adoption || !(adoption->request = held_new(client, request)))
        return error_oom(error);

    int r = add_pipe(client->keeper, &link_stream(client->link)->fds[0], EPOLLIN, on_readable, client->keeper,
                     &adoption->pipe);
    return r < 0 ? error_errno(error, r, "cannot read the parent's files") : 0;
}

void fork_abandon(Keeper *keeper) {
    History *history = keeper->history;

    /* Once it has become a job, its end frees it. */
    if (!history->pause.kind)
        adoption_free(TAKE_PTR(history->adoption));
    keeper_end(keeper, RESULT_ABANDONED);
}
