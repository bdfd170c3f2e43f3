#include "setup/launch.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/idmap.h"
#include "setup/mounts.h"
#include "setup/overlay.h"
#include "setup/program.h"
#include "setup/root.h"
#include "wire/confine.h"
#include "wire/job.h"

/* When a slice runs out of memory, commands (1000) go first, then an init with its /dev/shm, and never a keeper. */
#define INIT_OOM_SCORE 990
#define HANDED_USER_NAMESPACE (INIT_FD_KEEPER + 1)

static int become(const Setup *setup, Error *error) {
    /* Set by root, this is also the least that a command can give itself. */
    int r = file_printf(AT_FDCWD, "/proc/self/oom_score_adj", "%d", INIT_OOM_SCORE);

    return r < 0 ? error_errno(error, r, "cannot set the OOM score") : setup->tier->become(setup, error);
}

void launch_report(int fd, const Error *error) {
    AUTO(draft_done) Draft draft = draft_new_error(0, error);

    (void) draft_write(&draft, fd);
}

int launch_fork(const Setup *setup, int keeper, int *ret_process, Error *error) {
    struct clone_args arguments = {
        .flags = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_PIDFD,
        .pidfd = (uintptr_t) ret_process,
        .exit_signal = SIGCHLD,
    };

    long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
    if (pid < 0)
        return error_errno(error, errno, "cannot make the task's namespaces");
    if (pid == 0) {
        int fds[1 + HANDED_MAX] = {keeper};

        memcpy(fds + 1, setup->handed, sizeof(setup->handed));
        /* In its place from the start, so that a failure can be reported however far we got. */
        if (fd_arrange(INIT_FD_KEEPER, fds, 1 + setup->handed_count) >= 0 && become(setup, error) < 0)
            launch_report(INIT_FD_KEEPER, error);
        _exit(EXIT_FAILURE);
    }
    return 0;
}

int launch_prepare_init(Setup *setup, Error *error) {
    if (!message_flag(&setup->spec.message, FIELD_AS_ROOT))
        return 0;

    int r = setup->handed[setup->handed_count++] = idmap_open(0, setup->user, error);
    return MIN(r, 0);
}

static int open_payload_cgroup(const Setup *setup, const char *name, Error *error) {
    char path[sizeof(Name) + 32];

    snprintf(path, sizeof(path), "%s/%s", setup->cgroup.text, name);
    return mounts_open_confined(path, error);
}

int launch_become_init(const Setup *setup, Error *error) {
    int fds[INIT_FD_COUNT] = {[INIT_FD_KEEPER] = INIT_FD_KEEPER}, program, r;
    const Message *spec = &setup->spec.message;

    if ((r = program = program_open(CORDON_LIBEXEC_DIR "/cordon-init", error)) < 0 ||
        (r = fds[INIT_FD_COMMANDS_CGROUP] = open_payload_cgroup(setup, CGROUP_COMMANDS, error)) < 0 ||
        (r = fds[INIT_FD_TRANSFERS_CGROUP] = open_payload_cgroup(setup, CGROUP_TRANSFERS, error)) < 0 ||
        (r = fds[INIT_FD_ROOT_BASE] = root_open_view(spec, STAGE_BASE, error)) < 0 ||
        (r = fds[INIT_FD_ROOT_UPPER] = root_open_view(spec, STAGE_UPPER, error)) < 0 ||
        (r = root_enter_task(spec, &setup->limits, error)) < 0 ||
        (r = message_flag(spec, FIELD_AS_ROOT) ? privilege_drop_as_root(HANDED_USER_NAMESPACE, error)
                                               : privilege_drop(setup->user, error)) < 0)
        return r;

    fds[0] = fds[1] = fds[2] = open("/dev/null", O_RDWR | O_CLOEXEC);
    r = fds[0] < 0 || setsid() < 0 ? -errno : confine_from_message(spec, FIELD_TASK_FILTER);
    if (r < 0)
        return error_errno(error, r, "cannot confine cordon-init");
    return program_become(program, (const char *[]){"cordon-init", NULL}, fds, INIT_FD_COUNT, error);
}
