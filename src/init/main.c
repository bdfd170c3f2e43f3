/* cordon-init is PID 1 of a task. It starts jobs for the keeper, carries their bytes and reaps. It decides nothing, and
 * the keeper does not trust it.
 *
 * Commands share its UID. It is not dumpable, so they cannot trace it or open its descriptors, and it has no signal
 * handlers, so as PID 1 it ignores whatever they send. policy/command.seccomp closes the other ways to it. */

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/outlet.h"
#include "init/tier.h"

/* Past this many, the oldest is closed, and its writer gets SIGPIPE. */
#define ORPHANS_MAX 2048

typedef struct Init {
    Stream keeper;
    Buffer setup_bytes;
    Message setup;
    int signals;
    TAILQ_HEAD(, Job) jobs;
    size_t job_count;
    /* The output of finished jobs, which background children still write to. It is read and thrown away. */
    int orphans[ORPHANS_MAX];
    size_t orphan_count;
} Init;

static void drop_orphan(Init *init, size_t index) {
    fd_close(init->orphans[index]);
    memmove(&init->orphans[index], &init->orphans[index + 1], (--init->orphan_count - index) * sizeof(int));
}

static void drain_orphan(Init *init, size_t index) {
    static char discard[STREAM_CHUNK];

    ssize_t n = read(init->orphans[index], discard, sizeof(discard));
    if (n == 0 || (n < 0 && errno != EAGAIN))
        drop_orphan(init, index);
}

static void finish(Init *init, Job *job, int status) {
    job_finish(job, status, &init->keeper);
    for (int stream = 1; stream < 3; stream++) {
        if (job->fds[stream] < 0)
            continue;
        if (init->orphan_count == ORPHANS_MAX)
            drop_orphan(init, 0);
        init->orphans[init->orphan_count++] = TAKE_FD(job->fds[stream]);
    }
    TAILQ_REMOVE(&init->jobs, job, link);
    init->job_count--;
    job_free(job);
}

static void reap(Init *init) {
    struct signalfd_siginfo info;
    int status;

    (void) !read(init->signals, &info, sizeof(info));
    /* With a bound, or a task that forks and exits fast enough could keep us here. */
    for (int i = 0; i < 1024; i++) {
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);
        if (pid <= 0)
            return;
        /* PTRACE_TRACEME has made us its tracer. For any other stop, this fails. */
        if (WIFSTOPPED(status))
            (void) ptrace(PTRACE_DETACH, pid, 0L, WSTOPSIG(status) == SIGTRAP ? 0L : (long) WSTOPSIG(status));
        TAILQ_FOREACH_SAFE (job, &init->jobs, link)
            if (job->pid == pid && !WIFSTOPPED(status))
                finish(init, job, status);
            /* A command has stopped a file call. Its caller gets an error, rather than no answer. */
            else if (job->pid == pid && !job->is_command)
                (void) kill(pid, SIGKILL);
    }
    (void) kill(getpid(), SIGCHLD);
}

static void start(Init *init, const Message *request) {
    Error error = {ERROR_BUSY, "too many jobs are running"};
    Job *job;

    /* The dead count against the process limit until they are reaped. */
    reap(init);
    if (init->job_count >= JOBS_RUNNING_MAX || job_start(&init->setup, request, &job, &error) < 0) {
        job_report_failure(request->id, &error, &init->keeper);
        return;
    }
    TAILQ_INSERT_TAIL(&init->jobs, job, link);
    init->job_count++;
}

static int receive(Init *init) {
    Message message;
    Job *job;

    int r = stream_fill(&init->keeper);
    while (r >= 0 && (r = stream_next(&init->keeper, &message)) > 0) {
        if (init_tier->receive && (r = init_tier->receive(&message, &init->keeper)) != 0)
            continue;
        if (message.type == MESSAGE_START) {
            start(init, &message);
            continue;
        }
        TAILQ_FOREACH (job, &init->jobs, link)
            if (job->handle == message.id)
                job_receive(job, &message, &init->keeper);
    }
    return r;
}

static int turn(Init *init) {
    static struct pollfd waits[2 + 3 * JOBS_RUNNING_MAX + ORPHANS_MAX + OUTLETS_MAX];
    size_t count = 0;
    Job *job;

    int r = stream_flush(&init->keeper);
    if (r < 0)
        return r;

    waits[count++] = (struct pollfd){init->keeper.fd, (short) (POLLIN | (init->keeper.out.size > 0 ? POLLOUT : 0))};
    waits[count++] = (struct pollfd){init->signals, POLLIN};
    TAILQ_FOREACH (job, &init->jobs, link)
        for (int stream = 0; stream < 3; stream++)
            waits[count++] = job_interest(job, stream);
    for (size_t i = 0; i < init->orphan_count; i++)
        waits[count++] = (struct pollfd){init->orphans[i], POLLIN};
    outlets_interest(waits + count);
    if (poll(waits, count + OUTLETS_MAX, -1) < 0)
        return errno == EINTR ? 0 : -errno;

    /* The lists still match the array: only what comes last changes them. */
    const struct pollfd *wait = waits + 2;
    TAILQ_FOREACH (job, &init->jobs, link)
        for (int stream = 0; stream < 3; stream++)
            if (wait++->revents)
                job_transfer(job, stream, &init->keeper);
    for (size_t i = init->orphan_count; i-- > 0;)
        if (wait[i].revents)
            drain_orphan(init, i);
    outlets_transfer(waits + count, &init->keeper);
    if (waits[1].revents)
        reap(init);
    return waits[0].revents & ~POLLOUT ? receive(init) : 0;
}

static int begin(Init *init) {
    AUTO(draft_done) Draft ready = draft_new(MESSAGE_READY, 0);
    sigset_t children;

    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    umask(022);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "cordon-init") < 0 || chdir(TASK_WORKSPACE) < 0 ||
        signal(SIGPIPE, SIG_IGN) == SIG_ERR || sigprocmask(SIG_SETMASK, &children, NULL) < 0 ||
        (init->signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK)) < 0)
        return -errno;

    int r = stream_receive(&init->keeper, UNLIMITED, &init->setup);
    if (r < 0)
        return r;
    buffer_append(&init->setup_bytes, init->setup.body, init->setup.size);
    init->setup.body = buffer_data(&init->setup_bytes);
    if (init->setup_bytes.failed)
        return -ENOMEM;
    if (init_tier->begin && (r = init_tier->begin(&init->setup)) < 0) {
        log_warning("cordon-init cannot confine itself: %s", strerror(-r));
        return r;
    }
    return stream_queue(&init->keeper, &ready, NULL, 0);
}

int main(int argc, char **argv) {
    static Init init;

    tier_choose(argc > 1 ? argv[1] : NULL);
    if (getpid() != 1 || !init_tier) {
        log_warning("cordon-init runs only as PID 1 of a task.");
        return EXIT_FAILURE;
    }
    init.keeper = stream_new(init_tier->keeper, MESSAGE_SIZE_MAX, true);
    TAILQ_INIT(&init.jobs);

    int r = begin(&init);
    while (r >= 0)
        r = turn(&init);
    _exit(r == -ECONNRESET ? EXIT_SUCCESS : EXIT_FAILURE);
}
