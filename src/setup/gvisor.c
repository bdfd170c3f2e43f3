/* Isolation=gvisor: the task is built as a native one, whose init then does only the file calls. Commands go to a
 * second init, in runsc's sandbox, which shows the same root. runsc has a root and namespaces of its own, and all of
 * its processes lie in one cgroup among the commands', where the limits, the freezer and the watcher reach them. */

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/bundle.h"
#include "setup/launch.h"
#include "setup/mounts.h"
#include "setup/program.h"
#include "setup/root.h"
#include "setup/tier.h"
#include "wire/confine.h"
#include "wire/sandbox.h"

#define STAGE_RUNSC "runsc"
#define RUNSC_STATE "/state"
#define SHIM BUNDLE_PROGRAMS "/cordon-shim.so"
#define PROGRAM_FLAGS (MS_RDONLY | MS_NOSUID | MS_NODEV)
/* Go's runtime does badly with one. */
#define CPUS_MIN 2

static int build(Setup *setup, Error *error) {
    int r = tier_check_host(TIER_GVISOR, error) ?: native_build(setup, error);
    if (r < 0)
        return r;

    setup->watching.hides_senders = true;
    r = file_create(AT_FDCWD, STAGE_TASK "/etc/ld.so.preload", 0644, SHIM "\n", strlen(SHIM "\n"));
    if (r >= 0 && mkdir(STAGE_TASK "/proc", 0755) < 0)
        r = -errno;
    return r < 0 ? error_errno(error, r, "cannot prepare the task's root for gVisor") : 0;
}

/* The keeper watches its memory, and kills a command before the host's kernel would kill the whole sandbox. */
static int open_cgroup(const Setup *setup, Error *error) {
    Name path = name_format("%s/" CGROUP_COMMANDS "/" SANDBOX_CGROUP, setup->cgroup.text);

    AUTO_CLOSE int cgroup = mkdir(path.text, 0755) < 0 ? -1 : open(path.text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = cgroup < 0 ? -errno
                       : file_printf(cgroup, "memory.high", "%" PRIu64, setup->limits.of[LIMIT_MEMORY] + SANDBOX_MEMORY)
                             ?: file_printf(cgroup, "memory.oom.group", "1");
    if (r >= 0 && fchownat(cgroup, "memory.high", setup->user.uid, setup->user.gid, 0) < 0)
        r = -errno;
    return r < 0 ? error_errno(error, r, "cannot make runsc's cgroup") : TAKE_FD(cgroup);
}

static int listen_for_trace(Error *error) {
    const struct sockaddr_un address = {AF_UNIX, "\0" BUNDLE_TRACE_SOCKET};
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + sizeof(BUNDLE_TRACE_SOCKET);

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *) &address, size) < 0 || listen(fd, 1) < 0)
        return error_errno(error, errno, "cannot listen for gVisor's trace");
    return TAKE_FD(fd);
}

/* Its /proc has no masks, or the kernel would not let runsc mount another. */
static int enter_root(const Setup *setup, Error *error) {
    const Message *spec = &setup->spec.message;
    int r;

    if ((r = mounts_bind(CORDON_LIBEXEC_DIR "/cordon-init", STAGE_TASK BUNDLE_PROGRAMS "/cordon-init", PROGRAM_FLAGS,
                         error)) < 0 ||
        (r = mounts_bind(CORDON_DATA_DIR "/cordon-shim.so", STAGE_TASK SHIM, PROGRAM_FLAGS, error)) < 0 ||
        (!message_flag(spec, FIELD_WRITABLE_ROOT) && (r = mounts_make_read_only(STAGE_TASK, error)) < 0) ||
        (r = mounts_new("tmpfs", STAGE_RUNSC, MOUNT_INERT, "mode=755", error)) < 0 ||
        (r = mounts_bind(GVISOR_PROGRAM, STAGE_RUNSC GVISOR_PROGRAM, PROGRAM_FLAGS, error)) < 0 ||
        (r = mounts_bind("/dev/null", STAGE_RUNSC "/dev/null", 0, error)) < 0 ||
        (r = mounts_new("proc", STAGE_RUNSC "/proc", MOUNT_INERT, NULL, error)) < 0 ||
        (r = mounts_new("tmpfs", STAGE_RUNSC RUNSC_STATE, MOUNT_INERT, "mode=1777,size=1M", error)) < 0 ||
        (r = bundle_write(spec, STAGE_RUNSC, error)) < 0)
        return r;
    if (mkdir(STAGE_RUNSC "/tmp", 0755) < 0 || mkdir(STAGE_RUNSC BUNDLE_TASK, 0755) < 0 ||
        mount(STAGE_TASK, STAGE_RUNSC BUNDLE_TASK, NULL, MS_MOVE, NULL) < 0)
        return error_errno(error, errno, "cannot show the task's root to runsc");
    return mounts_make_read_only(STAGE_RUNSC, error) ?: mounts_enter(STAGE_RUNSC, error);
}

/* Its stdin, which it hands to init, is the keeper, and its stderr the keeper's log. */
static int become_runsc(const Setup *setup, Error *error) {
    const Message *spec = &setup->spec.message;
    const char *argv[] = {
        "cordon-runsc",
        "--rootless",
        "--ignore-cgroups",
        "--network=host",
        "--overlay2=none",
        message_flag(spec, FIELD_WRITABLE_ROOT) ? "--file-access=shared" : "--file-access=exclusive",
        "--file-access-mounts=shared",
        "--root",
        RUNSC_STATE,
        "--pod-init-config",
        BUNDLE_TRACE,
        "run",
        "--bundle=/",
        setup->spec.id,
        NULL,
    };
    int fds[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}, program, r;

    r = file_printf(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    if (r >= 0)
        r = confine_to_cpus(message_number(spec, FIELD_FIRST_CPU, 0), MAX(limits_cpu_count(&setup->limits), CPUS_MIN));
    if (r < 0)
        return error_errno(error, r, "cannot limit runsc");
    if ((r = program = program_open(CORDON_LIBEXEC_DIR "/cordon-runsc", error)) < 0 ||
        (r = enter_root(setup, error)) < 0 || (r = privilege_drop(setup->user, error)) < 0)
        return r;

    r = setsid() < 0 ? -errno : confine_from_message(spec, FIELD_RUNTIME_FILTER);
    if (r < 0)
        return error_errno(error, r, "cannot confine runsc");
    return program_become(program, argv, fds, ELEMENTSOF(fds), error);
}

/* It boots while setup goes on, and runs nothing until the keeper has been claimed. */
static int finish(Setup *setup, Error *error) {
    int *fds = setup->keeper_fds, pair[2], r;

    if ((r = native_tier.finish(setup, error)) < 0 || (r = fds[KEEPER_FD_RUNTIME_TRACE] = listen_for_trace(error)) < 0)
        return r;

    AUTO_CLOSE int cgroup = open_cgroup(setup, error);
    if (cgroup < 0)
        return cgroup;
    if ((fds[KEEPER_FD_RUNTIME_LOG] = memfd_create("runsc-log", MFD_CLOEXEC)) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot make runsc's streams");
    AUTO_CLOSE int theirs = pair[1];
    fds[KEEPER_FD_RUNTIME] = pair[0];

    struct clone_args arguments = {
        .flags = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_PIDFD | CLONE_INTO_CGROUP,
        .pidfd = (uintptr_t) &fds[KEEPER_FD_RUNTIME_PROCESS],
        .exit_signal = SIGCHLD,
        .cgroup = (unsigned) cgroup,
    };
    long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (pid < 0)
        return error_errno(error, errno, "cannot make runsc's namespaces");
    if (pid == 0) {
        if (fd_arrange(0, (int[]){theirs, fds[KEEPER_FD_RUNTIME_LOG], fds[KEEPER_FD_RUNTIME_LOG]}, 3) >= 0 &&
            become_runsc(setup, error) < 0)
            (void) fd_write_all(STDERR_FILENO, error->message, strlen(error->message));
        _exit(EXIT_FAILURE);
    }
    return 0;
}

const SetupTier gvisor_tier = {.build = build, .finish = finish, .become = launch_become_init, .is_watched = true};
