/* cordon-convert turns the source of an image into layers and a manifest: see channel.h. It runs as a dynamic user, in
 * a unit without a network. Its stdin is a socket to cordond, which gives it every file that it reads or writes. */

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "convert/builder.h"
#include "convert/reader.h"
#include "policy/filter.h"
#include "wire/confine.h"
#include "wire/stream.h"

#define PATIENCE_USEC (10 * USEC_PER_MINUTE)

extern const char convert_seccomp[];

enum {
    READER_FD_SOURCE,
    READER_FD_SPOOL,
    READER_FD_LOG,
    READER_FD_BUILDER
};

static int report(void *daemon, Draft *draft, Error *error) {
    int r = stream_queue(daemon, draft, NULL, 0);

    draft_done(draft);
    if (r >= 0)
        r = stream_flush_wait(daemon, PATIENCE_USEC);
    return r < 0 ? error_errno(error, r, "cannot reach cordond") : 0;
}

static int new_file(void *userdata, Error *error) {
    Draft request = draft_new(MESSAGE_IMAGE_FILE, 0);
    Stream *daemon = userdata;
    Message answer;

    int r = report(daemon, &request, error);
    if (r < 0)
        return r;
    r = stream_receive(daemon, PATIENCE_USEC, &answer);
    if (r < 0 || daemon->fds[0] < 0)
        return error_errno(error, r < 0 ? r : EBADMSG, "cannot get a file from cordond");
    return TAKE_FD(daemon->fds[0]);
}

static int start_reader(const Message *order, int source, int spool, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Message filter;
    int pair[2];

    int r = filter_compile(convert_seccomp, NULL, NULL, &draft, FIELD_TASK_FILTER, error);
    if (r < 0)
        return r;
    if (draft_seal(&draft, 0) < 0 ||
        message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &filter) <= 0)
        return error_oom(error);

    /* These two read files when they are first used. */
    json_object_seed(0);
    (void) hash_of("", 0);

    if (pipe2(pair, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    (void) fcntl(ours, F_SETPIPE_SZ, (int) MIB);

    pid_t pid = fork();
    if (pid == 0) {
        if (fd_arrange(0, (int[]){source, spool, STDERR_FILENO, theirs}, READER_FD_BUILDER + 1) < 0 ||
            confine_from_message(&filter, FIELD_TASK_FILTER) < 0)
            _exit(EXIT_FAILURE);
        reader_run(READER_FD_SOURCE, READER_FD_SPOOL, order, READER_FD_BUILDER);
        _exit(EXIT_SUCCESS);
    }
    return pid < 0 ? error_errno(error, errno, "cannot start the reader") : TAKE_FD(ours);
}

static int convert(Stream *daemon, Draft *ret_manifest, Error *error) {
    AUTO(buffer_done) Buffer kept = {0};
    Message order;

    int r = stream_receive(daemon, PATIENCE_USEC, &order);
    if (r < 0 || order.fd_count != 2)
        return error_errno(error, r < 0 ? r : EBADMSG, "cannot get an order (only cordond runs this program)");
    buffer_append(&kept, order.body, order.size);
    if (kept.failed)
        return error_oom(error);
    order.body = buffer_data(&kept);

    AUTO_CLOSE int in = start_reader(&order, daemon->fds[0], daemon->fds[1], error);
    return in < 0 ? in : builder_run(in, &order, &(Store){new_file, report, daemon}, ret_manifest, error);
}

int main(void) {
    AUTO(stream_done) Stream daemon = stream_new(STDIN_FILENO, 2 * IMAGE_MANIFEST_MAX, true);
    Draft answer = {0};
    Error error;

    /* The reader has the same user. */
    (void) prctl(PR_SET_DUMPABLE, 0);
    (void) signal(SIGXFSZ, SIG_IGN);

    if (convert(&daemon, &answer, &error) < 0)
        answer = draft_new_error(0, &error);
    return report(&daemon, &answer, &error) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
