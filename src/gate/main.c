/* Starts a gate. Its stdin is a socket, on which come the task's spec and then the listeners. It is confined before it
 * reads a byte of the task's. */

#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "gate/inspection.h"
#include "wire/confine.h"

#define SEND_TIMEOUT_USEC (10 * USEC_PER_SEC)

static int receive(Stream *stream, MessageType type, const char *what, Message *ret, Error *error) {
    int r = stream_receive(stream, UNLIMITED, ret);
    if (r >= 0 && ret->type != type)
        r = -EBADMSG;
    return r < 0 ? error_errno(error, r, "the gate did not get %s", what) : 0;
}

static int start(Gate *gate, Stream *stream, Error *error) {
    Message message;
    int r;

    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return error_errno(error, errno, "cannot turn the gate's core dumps off");
    if ((r = receive(stream, MESSAGE_SPEC, "its spec", &message, error)) < 0 ||
        (r = gate_init(gate, &message, error)) < 0)
        return r;
    r = confine_from_message(&message, FIELD_GATE_FILTER);
    if (r < 0)
        return error_errno(error, r, "cannot confine the gate");

    r = receive(stream, MESSAGE_LISTENERS, "its listeners", &message, error);
    for (unsigned i = 0; r >= 0 && i < message.fd_count; i++)
        r = gate_add_listener(gate, TAKE_FD(stream->fds[i]), error);
    if (r >= 0 && gate->inlet_count == 0)
        return error_set(error, ERROR_FAILED, "the gate got no listeners");
    return r;
}

static int answer(const Gate *gate, Stream *stream, const Error *error) {
    AUTO(draft_done) Draft draft = error ? draft_new_error(0, error) : draft_new(MESSAGE_READY, 0);

    if (!error) {
        draft_number(&draft, FIELD_UID, getuid());
        draft_number(&draft, FIELD_GATE_PID, (uint64_t) getpid());
    }
    int r = error ? 0 : inspection_to_draft(gate, &draft);
    if (r >= 0)
        r = stream_queue(stream, &draft, NULL, 0);
    return r < 0 ? r : stream_flush_wait(stream, SEND_TIMEOUT_USEC);
}

/* It comes last, because the watcher takes its time. The descriptor is closed before the task can send a byte. */
static int receive_origins(Gate *gate, Stream *stream) {
    Message message;

    if (gate->reporter.level == AUDIT_LEVEL_COMMANDS)
        return 0;

    int r = stream_receive(stream, UNLIMITED, &message);
    AUTO_CLOSE int tally = TAKE_FD(stream->fds[0]);
    return r < 0 ? r : message.type != MESSAGE_WATCH ? -EBADMSG : tally < 0 ? 0 : origins_map(tally, &gate->origins);
}

int main(void) {
    Stream stream = stream_new(STDIN_FILENO, MESSAGE_SIZE_MAX, true);
    static Gate gate;
    Error error;

    /* splice() has no MSG_NOSIGNAL. And each resolving thread would get a heap of its own. */
    (void) signal(SIGPIPE, SIG_IGN);
    (void) mallopt(M_ARENA_MAX, 1);

    int r = start(&gate, &stream, &error);
    bool started = r >= 0;
    if (!started) {
        error.kind = ERROR_START_FAILED;
        (void) answer(&gate, &stream, &error);
    } else if ((r = answer(&gate, &stream, NULL)) < 0 || (r = receive_origins(&gate, &stream)) < 0 ||
               (r = gate_run(&gate, stream)) < 0)
        error_format_errno(&error, r, "the gate cannot go on");

    /* A task may end before it has started. */
    bool failed = r < 0 && r != -ECONNRESET && r != -EPIPE;
    if (failed)
        log_warning("%s", error.message);
    /* systemd holds a copy of the socket, so closing it would tell the keeper nothing. */
    (void) shutdown(STDIN_FILENO, SHUT_RDWR);
    /* Not exit(): a thread may still be inside an NSS module. */
    _exit(failed ? EXIT_FAILURE : EXIT_SUCCESS);
}
