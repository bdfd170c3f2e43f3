#include "setup/idmap.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "unit/layout.h"

#define STACK_SIZE (256 * KIB)

static int stand_still(void *unused) {
    pause();
    return 0;
}

int idmap_open(uid_t inner, User user, Error *error) {
    AUTO_FREE char *stack = malloc(STACK_SIZE);
    if (!stack)
        return error_oom(error);

    /* Only a process can make a namespace. */
    pid_t pid = clone(stand_still, stack + STACK_SIZE, CLONE_NEWUSER | CLONE_FILES | SIGCHLD, NULL);
    if (pid < 0)
        return error_errno(error, errno, "cannot make a user namespace");

    int r = file_printf(AT_FDCWD, name_format("/proc/%d/uid_map", pid).text, "%u %u 1", inner, user.uid);
    if (r >= 0)
        r = file_printf(AT_FDCWD, name_format("/proc/%d/gid_map", pid).text, "%u %u 1", inner, user.gid);
    if (r >= 0 && (r = open(name_format("/proc/%d/ns/user", pid).text, O_RDONLY | O_CLOEXEC)) < 0)
        r = -errno;
    (void) kill(pid, SIGKILL);
    (void) waitpid(pid, NULL, 0);
    return r < 0 ? error_errno(error, r, "cannot map a user namespace") : r;
}
