#include "ctl/pump.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/relay.h"

#define BACKGROUND_POLL_MSEC 200
/* After this much output, more is likely. */
#define BULK_SIZE (256 * KIB)

typedef struct Pump {
    int from, to;
    atomic_int failure;
    char chunk[128 * KIB];
} Pump;

static struct {
    Pump of[3];
    int stop, drained; /* eventfds */
    atomic_int outputs;
    atomic_uint_fast64_t progress;
} pumps;

static bool is_input(const Pump *pump) {
    return pump == &pumps.of[STDIN_FILENO];
}

/* If our reader has left, this is how the command gets its SIGPIPE. */
static void pump_end(Pump *pump) {
    close(is_input(pump) ? pump->to : pump->from);
    if (!is_input(pump) && --pumps.outputs == 0)
        eventfd_write(pumps.drained, 1);
}

/* From the Relay, or without one from the chunk. The caller may have made a descriptor non-blocking itself. */
static int deliver(Pump *pump, Relay *relay, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = relay ? relay_drain(relay, pump->to) : write(pump->to, pump->chunk + done, size - done);
        if (n >= 0) {
            done += (size_t) n;
            pumps.progress += !is_input(pump);
        } else if (errno == EAGAIN)
            (void) poll(&(struct pollfd){pump->to, POLLOUT}, 1, -1);
        else if (errno != EINTR) {
            pump->failure = errno == EPIPE || errno == ECONNRESET ? 0 : errno;
            return -1;
        }
    }
    return 0;
}

static bool is_in_background(int fd) {
    pid_t foreground = tcgetpgrp(fd);

    return foreground > 0 && foreground != getpgrp();
}

static void *pump_input(void *userdata) {
    Pump *pump = userdata;

    for (;;) {
        struct pollfd fds[] = {{pumps.stop, POLLIN}, {pump->to, 0}, {pump->from, POLLIN}};

        if (poll(fds, ELEMENTSOF(fds), -1) < 0 && errno == EINTR)
            continue;
        if (fds[0].revents || fds[1].revents)
            break;

        ssize_t n = read(pump->from, pump->chunk, sizeof(pump->chunk));
        if (n < 0 && (errno == EAGAIN || errno == EINTR))
            continue;
        /* With SIGTTIN blocked, a background job gets this in place of being stopped. What is typed is not for us. */
        if (n < 0 && errno == EIO && is_in_background(pump->from)) {
            (void) poll(fds, 2, BACKGROUND_POLL_MSEC);
            continue;
        }
        /* nohup leaves a stdin that cannot be read, and a terminal that hung up has simply ended. */
        if (n < 0 && errno != EBADF && !(errno == EIO && lseek(pump->from, 0, SEEK_CUR) < 0))
            pump->failure = errno;
        if (n <= 0 || deliver(pump, NULL, (size_t) n) < 0)
            break;
    }
    pump_end(pump);
    return NULL;
}

static bool is_pipe(int fd) {
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode);
}

static void *pump_output(void *userdata) {
    AUTO(relay_done) Relay storage = RELAY_NONE;
    Pump *pump = userdata;
    Relay *relay = NULL;

    for (uint64_t total = 0;;) {
        ssize_t n = relay ? relay_fill(relay, pump->from)
                          : TEMP_FAILURE_RETRY(read(pump->from, pump->chunk, sizeof(pump->chunk)));
        if (n <= 0 || deliver(pump, relay, (size_t) n) < 0)
            break;
        if (total < BULK_SIZE && (total += (uint64_t) n) >= BULK_SIZE && is_pipe(pump->from) && is_pipe(pump->to) &&
            relay_open(&storage, pump->from) >= 0)
            relay = &storage;
    }
    pump_end(pump);
    return NULL;
}

static int start_thread(Pump *pump) {
    sigset_t all, before;
    pthread_t thread;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = pthread_create(&thread, NULL, is_input(pump) ? pump_input : pump_output, pump);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r == 0 ? pthread_detach(thread) : r;
}

static int on_first_event(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Pump *pump = userdata;
    int r = 0;

    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    if (events == EPOLLHUP || (r = start_thread(pump)) != 0) {
        pump->failure = r;
        pump_end(pump);
    }
    return 0;
}

static bool is_null_device(int fd) {
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

int pumps_start(Job *job, sd_event *event, Error *error) {
    pumps.outputs = 2;
    pumps.stop = eventfd(0, EFD_CLOEXEC);
    pumps.drained = eventfd(0, EFD_CLOEXEC);
    if (pumps.stop < 0 || pumps.drained < 0)
        return error_errno(error, errno, "cannot make an eventfd");

    for (int fd = 0; fd < 3; fd++) {
        Pump *pump = &pumps.of[fd];
        int r;

        pump->from = fd == STDIN_FILENO ? fd : TAKE_FD(job->fds[fd]);
        pump->to = fd == STDIN_FILENO ? TAKE_FD(job->fds[fd]) : fd;
        if (is_input(pump) && is_null_device(fd))
            pump_end(pump);
        /* A file cannot be waited for. */
        else if (sd_event_add_io(event, NULL, pump->from, EPOLLIN, on_first_event, pump) < 0 &&
                 (r = start_thread(pump)) != 0)
            return error_errno(error, r, "cannot start a thread");
    }
    return pumps.drained;
}

void pumps_stop_input(void) {
    eventfd_write(pumps.stop, 1);
}

uint64_t pumps_progress(void) {
    return pumps.progress;
}

int pumps_check(Error *error) {
    static const char *const actions[] = {"read stdin", "write to stdout", "write to stderr"};

    for (size_t i = 0; i < ELEMENTSOF(pumps.of); i++)
        if (pumps.of[i].failure != 0)
            return error_errno(error, pumps.of[i].failure, "cannot %s", actions[i]);
    return 0;
}
