/* cordon-reader reads the journal for a caller who may not, so that cordond neither parses what a task chose nor waits
 * for a slow query. Each call gets one, in a unit of its own. Its stdin is a socket to cordond, with one request and
 * one answer:
 *
 *   OPEN_AUDIT    is answered with a pipe. That has a record a line, then {"end":"complete"} or the cause of a failure.
 *   READ_AUDIT    is answered with the lines themselves, as STDOUT, and whether they are TRUNCATED.
 *   READ_METRICS  is answered with the text, as STDOUT.
 *
 * A request has the caller's UID, the OWNER_UID of all that they may see unless they may see everything, the TASK, and
 * each option as an ARGUMENT, NAME=VALUE. */

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "reader/tally.h"
#include "trail/trail.h"
#include "wire/stream.h"

#define PATIENCE_USEC USEC_PER_MINUTE
#define LINE_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII)

static int read_query(const Message *request, Query *query, Error *error) {
    FIELD_FOREACH (value, request) {
        if (value.field != FIELD_ARGUMENT)
            continue;

        AUTO_FREE char *name = strndup(value.data, strcspn(value.data, "="));
        if (!name)
            return error_oom(error);

        int r = query_set(query, name, value.data + MIN(strlen(name) + 1, value.size), error);
        if (r < 0) {
            error_prefix(error, "option %.100s", name);
            return r;
        }
    }
    return 0;
}

static int answer(Stream *daemon, Draft draft, int fd) {
    int r = stream_queue(daemon, &draft, &fd, fd >= 0);

    draft_done(&draft);
    return r < 0 ? r : stream_flush_wait(daemon, PATIENCE_USEC);
}

static int answer_text(Stream *daemon, const Buffer *text, bool truncated, Error *error) {
    Draft draft = draft_new(MESSAGE_REPLY, 0);

    draft_bytes(&draft, FIELD_STDOUT, buffer_data(text), text->size);
    draft_number(&draft, FIELD_TRUNCATED, truncated);
    draft.buffer.failed |= text->failed;

    int r = answer(daemon, draft, -1);
    return r < 0 ? error_errno(error, r, "cannot answer") : 0;
}

static void write_line(const json_t *value, FILE *output) {
    json_dumpf(value, output, LINE_FLAGS);
    fputc('\n', output);
}

/* Ends early, and without an Error, once nobody reads. */
static int copy_records(Trail *trail, FILE *output, Error *error) {
    while (!ferror(output)) {
        json_auto_t *record = NULL;

        int r = trail_next(trail, &record, error);
        if (r > 0)
            write_line(record, output);
        else if (r < 0 || trail_has_ended(trail) || fflush(output) != 0 ||
                 (r = trail_wait(trail, fileno(output), error)) != 0)
            return MIN(r, 0);
    }
    return 0;
}

/* The pipe is made here, since systemd keeps a copy of whatever it passes, and its end would then come late. */
static int open_audit(Stream *daemon, const Query *query, Error *error) {
    AUTO(trail_freep) Trail *trail = NULL;
    int pair[2];

    int r = trail_open(query, &trail, error);
    if (r < 0)
        return r;

    FILE *output = pipe2(pair, O_CLOEXEC) < 0 ? NULL : fdopen(pair[1], "w");
    if (!output)
        return error_errno(error, errno, "cannot make a pipe");
    r = answer(daemon, draft_new(MESSAGE_REPLY, 0), pair[0]);
    fd_close(pair[0]);

    if (r >= 0) {
        r = copy_records(trail, output, error);
        json_auto_t *end = r < 0 ? json_pack("{s:s,s:o}", "end", "failed", "message", json_text(error->message))
                                 : json_pack("{s:s}", "end", "complete");
        write_line(end, output);
    }
    fclose(output);
    return 0;
}

static int read_audit(Stream *daemon, const Query *query, Error *error) {
    AUTO(trail_freep) Trail *trail = NULL;
    AUTO(buffer_done) Buffer text = {0};

    if (query->follow)
        return error_set(error, ERROR_INVALID_ARGUMENT, "option Follow: only OpenAudit() can follow a trail");

    int r = trail_open(query, &trail, error);
    for (json_t *next; r >= 0 && (r = trail_next(trail, &next, error)) > 0;) {
        json_auto_t *record = next;
        AUTO_FREE char *line = json_dumps(record, LINE_FLAGS);

        if (!line)
            return error_oom(error);
        /* The first goes in whatever its size, or a caller could never get past it. */
        if (text.size > 0 && text.size + strlen(line) >= OUTPUT_MAX)
            break;
        buffer_printf(&text, "%s\n", line);
    }
    return r < 0 ? r : answer_text(daemon, &text, r > 0, error);
}

static int read_metrics(Stream *daemon, const Query *query, Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    return tally_update(getenv("STATE_DIRECTORY") ?: "", query->viewer, &text, error)
               ?: answer_text(daemon, &text, false, error);
}

static int serve(Stream *daemon, const Message *request, Error *error) {
    const char *task = message_text(request, FIELD_TASK);
    AUTO(query_done)
    Query query = query_new(isempty(task) ? NULL : task, (uid_t) message_number(request, FIELD_UID, 0),
                            (uid_t) message_number(request, FIELD_OWNER_UID, VIEWER_ALL));

    int r = read_query(request, &query, error);
    if (r < 0)
        return r;

    switch (request->type) {
    case MESSAGE_OPEN_AUDIT:
        return open_audit(daemon, &query, error);
    case MESSAGE_READ_AUDIT:
        return read_audit(daemon, &query, error);
    case MESSAGE_READ_METRICS:
        return read_metrics(daemon, &query, error);
    default:
        return error_set(error, ERROR_FAILED, "cordon-reader does not know this request");
    }
}

int main(void) {
    AUTO(stream_done) Stream daemon = stream_new(STDIN_FILENO, MIB, false);
    Message request;
    Error error;

    signal(SIGPIPE, SIG_IGN);
    int r = stream_receive(&daemon, PATIENCE_USEC, &request);
    if (r < 0)
        log_warning("cordon-reader has no request (only cordond starts it): %s", strerror(-r));
    else if (serve(&daemon, &request, &error) < 0)
        (void) answer(&daemon, draft_new_error(0, &error), -1);

    /* cordond sees the end now, and not when systemd lets go of its copy. */
    (void) shutdown(STDIN_FILENO, SHUT_RDWR);
    /* LeakSanitizer, which would run at exit(), needs calls that the filter refuses. */
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
