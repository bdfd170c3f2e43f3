#include "init/job.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/bell.h"
#include "init/child.h"
#include "init/outlet.h"
#include "init/tier.h"

DEFINE_CLEANUP(Job *, job_free)

/* Without its keeper init has no purpose, and its exit ends every process of the task. */
void job_send(Stream *keeper, Draft *draft) {
    if (stream_queue(keeper, draft, NULL, 0) < 0)
        _exit(EXIT_FAILURE);
    draft_done(draft);
}

static int resize(int terminal, const Message *message) {
    struct winsize size = {
        .ws_row = (unsigned short) message_number(message, FIELD_ROWS, 24),
        .ws_col = (unsigned short) message_number(message, FIELD_COLUMNS, 80),
    };

    return ioctl(terminal, TIOCSWINSZ, &size);
}

/* gVisor has no TIOCGPTPEER. */
static int open_peer(int terminal) {
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC, fd = ioctl(terminal, TIOCGPTPEER, flags);
    char path[32];

    return fd >= 0 || errno != ENOTTY || ptsname_r(terminal, path, sizeof(path)) != 0 ? fd : open(path, flags);
}

static int open_terminal(Job *job, const Message *request, ChildFds *theirs) {
    struct termios settings;

    job->fds[1] = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (job->fds[1] < 0 || unlockpt(job->fds[1]) < 0 || resize(job->fds[1], request) < 0 ||
        tcgetattr(job->fds[1], &settings) < 0)
        return -errno;
    settings.c_iflag |= IUTF8;
    job->fds[0] = fcntl(job->fds[1], F_DUPFD_CLOEXEC, 0);
    if (job->fds[0] < 0 || tcsetattr(job->fds[1], TCSANOW, &settings) < 0)
        return -errno;
    for (int i = 0; i < 3; i++)
        if ((theirs->of[i] = open_peer(job->fds[1])) < 0)
            return -errno;
    job->peer = fcntl(theirs->of[0], F_DUPFD_CLOEXEC, 0);
    return job->peer < 0 ? -errno : 0;
}

static int open_pipe(int *ret_reader, int *ret_writer) {
    int pair[2];

    if (pipe2(pair, O_CLOEXEC) < 0)
        return -errno;
    *ret_reader = pair[0];
    *ret_writer = pair[1];
    return 0;
}

/* What comes through it goes into the record as the reason why the job did not start. No path opens a socket. */
static int open_report(int *ret_reader, int *ret_writer) {
    int pair[2];

    if (!init_tier->shows_pipes)
        return open_pipe(ret_reader, ret_writer);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *ret_reader = pair[0];
    *ret_writer = pair[1];
    return 0;
}

static int open_streams(Job *job, const Message *request, ChildFds *theirs) {
    int r = open_report(&job->report, &theirs->of[CHILD_FD_REPORT]);

    if (r >= 0 && job->terminal)
        r = open_terminal(job, request, theirs);
    if (r >= 0 && job->terminal && init_tier->needs_bell)
        r = open_pipe(&theirs->bell, &job->bell) ?: fd_set_nonblocking(job->bell);
    for (int i = 0; i < 3 && r >= 0 && !job->terminal; i++)
        r = i == 0 ? open_pipe(&theirs->of[i], &job->fds[i]) : open_pipe(&job->fds[i], &theirs->of[i]);
    for (int i = 0; i < 3 && r >= 0; i++)
        if (job->fds[i] >= 0)
            r = fd_set_nonblocking(job->fds[i]);
    return r < 0 ? r : fd_set_nonblocking(job->report);
}

static void child_fds_done(ChildFds *fds) {
    for (size_t i = 0; i < ELEMENTSOF(fds->of); i++)
        fd_close(fds->of[i]);
    fd_close(fds->bell);
}

int job_start(const Message *setup, const Message *request, Job **ret, Error *error) {
    AUTO(child_fds_done) ChildFds theirs = {{-1, -1, -1, -1}, -1};

    AUTO(job_freep) Job *job = malloc(sizeof(Job));
    if (!job)
        return error_oom(error);
    *job = (Job){
        .handle = request->id,
        .is_command = message_number(request, FIELD_OPERATION, 0) == OPERATION_COMMAND,
        .terminal = message_flag(request, FIELD_TERMINAL),
        .fds = {-1, -1, -1},
        .peer = -1,
        .bell = -1,
        .report = -1,
        .credit = {0, STREAM_WINDOW, STREAM_WINDOW},
    };

    int r = open_streams(job, request, &theirs);
    if (r < 0)
        return error_errno(error, r, "cannot make %s", job->terminal ? "a terminal" : "pipes");
    job->pid = child_start(setup, request, &theirs, error);
    if (job->pid < 0)
        return job->pid;

    *ret = TAKE_PTR(job);
    return 0;
}

Job *job_free(Job *job) {
    if (!job)
        return NULL;
    for (int i = 0; i < 3; i++)
        fd_close(job->fds[i]);
    fd_close(job->peer);
    fd_close(job->bell);
    fd_close(job->report);
    buffer_done(&job->input);
    free(job);
    return NULL;
}

/* A terminal has no end of file, only a character for it, and that counts only at the start of a line. */
static void end_input(Job *job) {
    struct termios settings;

    if (job->terminal && tcgetattr(job->fds[0], &settings) == 0)
        (void) fd_write_all(job->fds[0], (cc_t[]){settings.c_cc[VEOF], settings.c_cc[VEOF]}, 1U + job->input_in_line);
    closep(&job->fds[0]);
}

void job_receive(Job *job, const Message *message, Stream *keeper) {
    uint64_t stream = MIN(message_number(message, FIELD_STREAM, 0), 2);
    Value data = message_value(message, FIELD_DATA);

    switch (message->type) {
    case MESSAGE_DATA:
        if (job->fds[0] >= 0 && data.size > 0) {
            buffer_append(&job->input, data.data, data.size);
            job->input_in_line = data.data[data.size - 1] != '\n';
        }
        break;
    case MESSAGE_CREDIT:
        job->credit[stream] += message_number(message, FIELD_LENGTH, 0);
        break;
    case MESSAGE_CLOSE:
        job->input_ends |= stream == 0;
        if (stream > 0 && !outlet_has(job, (int) stream))
            closep(&job->fds[stream]);
        /* A terminal hangs up when our last descriptor of it closes. */
        if (stream == 1 && job->terminal)
            closep(&job->fds[0]);
        break;
    case MESSAGE_SIGNAL:
        /* Until it has run setsid(), the child has no group of its own. */
        if (kill(-job->pid, (int) message_number(message, FIELD_SIGNAL, 0)) < 0)
            (void) kill(job->pid, (int) message_number(message, FIELD_SIGNAL, 0));
        break;
    case MESSAGE_OUTLET:
        outlet_open(job, message, keeper);
        break;
    case MESSAGE_RESIZE:
        if (resize(job->fds[1], message) >= 0)
            bell_ring(job->bell, SIGWINCH);
        break;
    default:
        break;
    }
}

struct pollfd job_interest(const Job *job, int stream) {
    bool wanted =
        stream == 0 ? job->input.size > 0 || job->input_ends : job->credit[stream] > 0 && !outlet_has(job, stream);

    return (struct pollfd){.fd = wanted ? job->fds[stream] : -1, .events = stream == 0 ? POLLOUT : POLLIN};
}

static void write_input(Job *job, Stream *keeper) {
    if (job->input.size == 0) {
        end_input(job);
        return;
    }

    size_t plain = bell_sift(job->bell, job->fds[0], buffer_data(&job->input), job->input.size);
    ssize_t n = plain > 0 ? write(job->fds[0], buffer_data(&job->input), plain) : 1;
    if (n < 0 && errno == EAGAIN)
        return;

    Draft draft = draft_new(n < 0 ? MESSAGE_CLOSE : MESSAGE_CREDIT, job->handle);
    if (n < 0)
        closep(&job->fds[0]);
    else
        draft_number(&draft, FIELD_LENGTH, (uint64_t) n);
    buffer_consume(&job->input, n < 0 ? job->input.size : (size_t) n);
    job_send(keeper, &draft);
}

/* Returns how much it sent. */
static size_t read_output(Job *job, int stream, size_t limit, Stream *keeper) {
    static char data[STREAM_CHUNK];

    ssize_t n = read(job->fds[stream], data, MIN(limit, sizeof(data)));
    if (n == 0 || (n < 0 && errno != EAGAIN))
        closep(&job->fds[stream]);
    if (n <= 0)
        return 0;

    Draft draft = draft_new(MESSAGE_DATA, job->handle);
    draft_number(&draft, FIELD_STREAM, (uint64_t) stream);
    draft_bytes(&draft, FIELD_DATA, data, (size_t) n);
    job_send(keeper, &draft);
    return (size_t) n;
}

void job_transfer(Job *job, int stream, Stream *keeper) {
    if (job->fds[stream] < 0)
        return;
    if (stream == 0)
        write_input(job, keeper);
    else
        job->credit[stream] -= read_output(job, stream, job->credit[stream], keeper);
}

static void add_error(Draft *draft, const Error *error) {
    draft_number(draft, FIELD_ERROR_KIND, error->kind);
    draft_bytes(draft, FIELD_MESSAGE, error->message, strnlen(error->message, sizeof(error->message)));
}

void job_finish(Job *job, int wait_status, Stream *keeper) {
    Error error;

    /* What is in a pipe now is all that the job itself can have written. A background child must not keep us here. */
    for (int stream = 1; stream < 3; stream++) {
        int waiting = STREAM_WINDOW;

        if (job->fds[stream] < 0 || outlet_has(job, stream) ||
            (!job->terminal && ioctl(job->fds[stream], FIONREAD, &waiting) < 0))
            continue;
        for (size_t left = MIN((size_t) waiting, STREAM_FINAL_MAX), n = 1; left > 0 && n > 0; left -= n)
            n = read_output(job, stream, left, keeper);
    }
    outlets_leave(job);

    Draft draft = draft_new(MESSAGE_EXITED, job->handle);
    if (WIFSIGNALED(wait_status))
        draft_number(&draft, FIELD_SIGNAL, (uint64_t) WTERMSIG(wait_status));
    else
        draft_number(&draft, FIELD_STATUS, (uint64_t) WEXITSTATUS(wait_status));
    if (read(job->report, &error, sizeof(error)) == sizeof(error))
        add_error(&draft, &error);
    job_send(keeper, &draft);
}

void job_report_failure(uint64_t handle, const Error *error, Stream *keeper) {
    Draft draft = draft_new(MESSAGE_EXITED, handle);

    add_error(&draft, error);
    job_send(keeper, &draft);
}
