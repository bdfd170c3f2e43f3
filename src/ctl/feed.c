#include "ctl/feed.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "audit/sync.h"
#include "base/fd.h"
#include "base/strv.h"
#include "client/client.h"
#include "client/remote.h"
#include "trail/trail.h"

/* Above the largest record, however it is escaped. */
#define LINE_SIZE_MAX (64 * MIB)

struct Feed {
    Query query;
    Trail *trail; /* or else the pipe */
    int pipe;
    Buffer lines;
    bool ended;
};

Feed *feed_free(Feed *feed) {
    if (!feed)
        return NULL;
    trail_free(feed->trail);
    query_done(&feed->query);
    fd_close(feed->pipe);
    buffer_done(&feed->lines);
    free(feed);
    return NULL;
}

int feed_add_filter(json_t *options, const Arguments *arguments, Error *error) {
    int r = 0;

    STRV_FOREACH (label, arguments->labels)
        r |= options_append(options, "Labels", *label);
    if (arguments->agent)
        r |= options_append(options, "Agent", arguments->agent);
    if (arguments->owner)
        r |= options_append(options, "Owner", arguments->owner);
    return r < 0 ? error_set(error, ERROR_INVALID_ARGUMENT, "--owner or --label is not valid UTF-8") : 0;
}

static int read_options(Query *query, const json_t *options, Error *error) {
    const char *name;
    json_t *value;
    int r = 0;

    json_object_foreach((json_t *) options, name,
                        value) for (size_t i = 0; r >= 0 && i < (json_is_array(value) ? json_array_size(value) : 1);
                                    i++) r =
        query_set(query, name, json_string_value(json_array_get(value, i) ?: value), error);
    return r < 0 ? r : query_check(query, error);
}

static int open_journal(Feed *feed, Error *error) {
    struct rlimit files;

    /* One for each of the journal's files. Those that find none would be left out without a word. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    AUTO_CLOSE int fd = feed->query.directory || geteuid() != 0 ? -1 : sync_begin();
    if (fd >= 0)
        (void) poll(&(struct pollfd){fd, POLLIN}, 1, SYNC_PATIENCE_USEC / USEC_PER_MSEC);
    return trail_open(&feed->query, &feed->trail, error);
}

static int open_pipe(Feed *feed, const json_t *options, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL, *none = json_object();
    const Call call = {.member = "OpenAudit", .text = feed->query.task ?: "", .options = options ?: none};
    int r;

    if ((r = argument_check_text("the task", call.text, error)) < 0 || (r = client_connect(&bus, error)) < 0 ||
        (r = manager_call(bus, &call, &reply, error)) < 0)
        return r;
    if (json_unpack(reply, "[i]", &feed->pipe) < 0 || fd_set_nonblocking(feed->pipe) < 0)
        return error_errno(error, EBADMSG, "cannot read the answer of cordond");
    return 0;
}

int feed_open(const char *task, const json_t *options, const Arguments *where, Feed **ret, Error *error) {
    AUTO(feed_freep) Feed *feed = malloc(sizeof(Feed));
    if (!feed)
        return error_oom(error);
    *feed = (Feed){query_new(task, getuid(), VIEWER_ALL), .pipe = -1};
    feed->query.directory = where ? where->directory : NULL;
    feed->query.machine = where ? where->machine : NULL;

    if (feed->query.directory && remote_is_chosen())
        return error_set(error, ERROR_INVALID_ARGUMENT, "--directory reads this host's files, so it excludes -H");
    if (task && isempty(task))
        return error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"\"");
    int r = read_options(&feed->query, options, error);
    if (r >= 0 && (remote_is_chosen() || ((r = open_journal(feed, error)) < 0 && error->kind == ERROR_ACCESS_DENIED)))
        r = open_pipe(feed, options, error);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(feed);
    return 0;
}

static int poll_pipe(Feed *feed, json_t **ret, Error *error) {
    const char *end;

    while (!(end = memchr(buffer_data(&feed->lines), '\n', feed->lines.size))) {
        ssize_t n = feed->lines.size > LINE_SIZE_MAX ? -EMSGSIZE : fd_read_some(feed->pipe, &feed->lines, 64 * KIB);

        if (n == -EAGAIN)
            return 0;
        if (n <= 0)
            return error_errno(error, n < 0 ? (int) n : EPIPE,
                               "the trail breaks off here, because its reader has died");
    }

    size_t size = (size_t) (end - buffer_data(&feed->lines));
    json_auto_t *record = json_loadb(buffer_data(&feed->lines), size, 0, NULL);
    buffer_consume(&feed->lines, size + 1);
    if (!json_is_object(record))
        return error_errno(error, EBADMSG, "cannot read a record");
    if (json_object_get(record, "id")) {
        *ret = json_incref(record);
        return 1;
    }
    feed->ended = true;
    return member_is(record, "end", "complete") ? 0
                                                : error_set(error, ERROR_FAILED, "%s", member_text(record, "message"));
}

static int take(Feed *feed, json_t **ret, Error *error) {
    if (feed->ended)
        return 0;
    if (!feed->trail)
        return poll_pipe(feed, ret, error);

    int r = trail_next(feed->trail, ret, error);
    feed->ended = r == 0 && trail_has_ended(feed->trail);
    return r;
}

int feed_poll(Feed *feed, json_t **ret, Error *error) {
    int r = take(feed, ret, error);

    /* The journal may have a new file. */
    if (r == 0 && feed->trail && !feed->ended && (r = trail_refresh(feed->trail, error)) >= 0)
        r = take(feed, ret, error);
    return r;
}

int feed_next(Feed *feed, json_t **ret, Error *error) {
    for (;;) {
        int r = take(feed, ret, error);
        if (r != 0 || feed->ended || fflush(stdout) != 0)
            return r;

        /* `cordonctl audit --follow | head -1` ends when head does. */
        struct pollfd fds[] = {{feed->pipe, POLLIN}, {STDOUT_FILENO, 0}};
        if (feed->trail)
            r = trail_wait(feed->trail, STDOUT_FILENO, error);
        else
            r = poll(fds, ELEMENTSOF(fds), -1) > 0 && fds[1].revents;
        if (r > 0)
            raise(SIGPIPE);
        if (r != 0)
            return r < 0 ? r : error_errno(error, EPIPE, "cannot write to stdout");
    }
}

const Query *feed_query(const Feed *feed) {
    return &feed->query;
}
