/* Under Linux, a job is born in its cgroup. */

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/child.h"
#include "init/tier.h"
#include "wire/job.h"

static pid_t fork_job(const Message *request, Error *error) {
    char name[32];

    snprintf(name, sizeof(name), "%" PRIu64, request->id);
    AUTO_CLOSE int cgroup = message_number(request, FIELD_OPERATION, 0) == OPERATION_COMMAND
                                ? openat(INIT_FD_COMMANDS_CGROUP, name, O_PATH | O_CLOEXEC)
                                : openat(INIT_FD_TRANSFERS_CGROUP, ".", O_PATH | O_CLOEXEC);
    if (cgroup < 0)
        return error_errno(error, errno, "cannot open the job's cgroup");

    struct clone_args arguments = {.flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (unsigned) cgroup};
    return child_explain((pid_t) syscall(SYS_clone3, &arguments, sizeof(arguments)), error);
}

const InitTier native_tier = {.keeper = INIT_FD_KEEPER, .fork = fork_job};
