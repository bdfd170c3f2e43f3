#include "base/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"

#define PIPE_SIZE (1 * MIB)

int relay_open(Relay *relay, int from) {
    if (pipe2(relay->pipe, O_CLOEXEC) < 0)
        return -errno;
    (void) fcntl(relay->pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    (void) fcntl(from, F_SETPIPE_SZ, PIPE_SIZE);
    return 0;
}

void relay_done(Relay *relay) {
    closep(&relay->pipe[0]);
    closep(&relay->pipe[1]);
}

ssize_t relay_fill(Relay *relay, int from) {
    ssize_t n = TEMP_FAILURE_RETRY(splice(from, NULL, relay->pipe[1], NULL, PIPE_SIZE, 0));

    relay->held += (size_t) MAX(n, 0);
    return n;
}

ssize_t relay_drain(Relay *relay, int to) {
    ssize_t n = TEMP_FAILURE_RETRY(splice(relay->pipe[0], NULL, to, NULL, relay->held, 0));

    relay->held -= (size_t) MAX(n, 0);
    return n;
}

static int take_waiting(int pipe, Buffer *buffer) {
    int waiting;

    if (ioctl(pipe, FIONREAD, &waiting) < 0)
        return -errno;
    for (ssize_t n = 1; waiting > 0 && n > 0; waiting -= (int) n)
        if ((n = fd_read_some(pipe, buffer, (size_t) waiting)) < 0)
            return n == -EAGAIN ? 0 : (int) n;
    return 0;
}

int relay_take_rest(Relay *relay, int from, Buffer *buffer) {
    relay->held = 0;
    return take_waiting(relay->pipe[0], buffer) ?: take_waiting(from, buffer);
}
