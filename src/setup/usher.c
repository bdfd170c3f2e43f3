#include "setup/usher.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/announce.h"
#include "setup/cgroups.h"
#include "setup/root.h"
#include "setup/shared-memory.h"
#include "unit/standby.h"

#define PATIENCE_USEC (10 * USEC_PER_SEC)

/* It goes by descriptors, since the keeper takes the root away from under it. */
enum {
    FD_CORDOND = UNIT_FD_LOG + 1,
    FD_RUNTIME,
    FD_GATE,
    FD_INIT_PROCESS,
    FD_CGROUP,
    FD_SYSCTL,
    FD_SHM,
};

static bool differ(const Limits *a, const Limits *b, Limit first, Limit last) {
    return memcmp(&a->of[first], &b->of[first], (last - first + 1) * sizeof(uint64_t)) != 0;
}

static int apply_limits(const Setup *setup, const Message *spec, Error *error) {
    Limits built = setup->limits, wanted = limits_from_message(spec);
    int r = 0;

    if (differ(&built, &wanted, LIMIT_MEMORY, LIMIT_PROCESSES))
        r = cgroups_limit(FD_CGROUP, &wanted, error);
    if (r >= 0 && differ(&built, &wanted, LIMIT_READ_BANDWIDTH, LIMIT_WRITE_IOPS))
        r = cgroups_limit_io_at(FD_CGROUP, &wanted, setup->ledger.scratch_device, error);
    if (r >= 0 && differ(&built, &wanted, LIMIT_MEMORY, LIMIT_MEMORY))
        r = shared_memory_resize(FD_SHM, FD_SYSCTL, FD_INIT_PROCESS, &wanted, error);
    return r;
}

static int replace_file(const char *name, mode_t mode, Draft *draft) {
    int r =
        draft_seal(draft, 0) ?: file_create(FD_RUNTIME, "new", mode, buffer_data(&draft->buffer), draft->buffer.size);

    return r >= 0 && renameat(FD_RUNTIME, "new", FD_RUNTIME, name) < 0 ? -errno : r;
}

/* From the moment that its identity is in place, cordon-sweep owes the task a stop record. */
static int publish(const Message *spec, Error *error) {
    AUTO(draft_done) Draft identity = spec_identity(spec), order = spec_order(spec);
    Stream gate = stream_new(FD_GATE, 0, false);

    int r = message_value(spec, FIELD_ORDER).data ? replace_file(RUNTIME_ORDER, 0600, &order) : 0;
    if (r < 0 || (r = replace_file(RUNTIME_IDENTITY, 0644, &identity)) < 0)
        return error_errno(error, r, "cannot write to the runtime directory");
    r = stream_queue(&gate, &identity, NULL, 0) ?: stream_flush_wait(&gate, PATIENCE_USEC);
    stream_done(&gate);
    return r < 0 ? error_errno(error, r, "cannot reach the gate") : 0;
}

static void serve(const Setup *setup) {
    AUTO(stream_done) Stream cordond = stream_new(FD_CORDOND, MESSAGE_SIZE_MAX, false);
    AUTO(spec_done) Spec spec = {0};
    Message claim;
    Error error;

    if (stream_receive(&cordond, UNLIMITED, &claim) < 0 || claim.type != MESSAGE_CLAIM)
        return;

    int r = standby_merge(&setup->spec.message, &claim, &spec);
    if (r < 0)
        error_format_errno(&error, r, "cannot read the claim");
    else if ((r = apply_limits(setup, &spec.message, &error)) >= 0 && (r = publish(&spec.message, &error)) >= 0)
        r = announce_start(setup, &spec.message, &error);

    AUTO(draft_done) Draft answer = r < 0 ? draft_new_error(0, &error) : draft_new(MESSAGE_REPLY, 0);
    (void) draft_write(&answer, FD_CORDOND);
}

static int hand_to_cordond(int socket) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_CLAIM, 0);
    AUTO(stream_done) Stream startup = stream_new(UNIT_FD_STARTUP, 0, false);

    int r = stream_queue(&startup, &draft, &socket, 1) ?: stream_flush_wait(&startup, PATIENCE_USEC);
    startup.fd = -1;
    return r;
}

int usher_start(const Setup *setup, Error *error) {
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot make a socket for the claim");
    AUTO_CLOSE int ours = pair[0], theirs = pair[1];
    AUTO_CLOSE int cgroup = open(setup->cgroup.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int sysctl = open(SHARED_MEMORY_SYSCTL, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (cgroup < 0 || sysctl < 0)
        return error_errno(error, errno, "cannot open the task's limits");

    /* A tier whose limits cannot change need not have one here. */
    AUTO_CLOSE int shm = open(STAGE_TASK "/dev/shm", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    const int fds[] = {ours,
                       setup->runtime,
                       setup->keeper_fds[KEEPER_FD_GATE],
                       setup->keeper_fds[KEEPER_FD_INIT_PROCESS],
                       cgroup,
                       sysctl,
                       shm};

    /* Without a signal at its exit, which is how the keeper tells it from init. */
    long pid = syscall(SYS_clone3, &(struct clone_args){0}, sizeof(struct clone_args));
    if (pid == 0) {
        (void) prctl(PR_SET_NAME, "cordon-usher");
        if (fd_arrange(FD_CORDOND, fds, ELEMENTSOF(fds) - (shm < 0)) >= 0)
            serve(setup);
        _exit(EXIT_SUCCESS);
    }

    int r = pid < 0 ? -errno : hand_to_cordond(theirs);
    return r < 0 ? error_errno(error, r, "cannot wait for a claim") : 0;
}
