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

static int open_namespace(Name users, Name groups, Error *error) {
    AUTO_FREE char *stack = malloc(STACK_SIZE);
    if (!stack)
        return error_oom(error);

    /* Only a process can make a namespace. */
    pid_t pid = clone(stand_still, stack + STACK_SIZE, CLONE_NEWUSER | CLONE_FILES | SIGCHLD, NULL);
    if (pid < 0)
        return error_errno(error, errno, "cannot make a user namespace");

    int r = file_printf(AT_FDCWD, name_format("/proc/%d/uid_map", pid).text, "%s", users.text);
    if (r >= 0)
        r = file_printf(AT_FDCWD, name_format("/proc/%d/gid_map", pid).text, "%s", groups.text);
    if (r >= 0 && (r = open(name_format("/proc/%d/ns/user", pid).text, O_RDONLY | O_CLOEXEC)) < 0)
        r = -errno;
    (void) kill(pid, SIGKILL);
    (void) waitpid(pid, NULL, 0);
    return r < 0 ? error_errno(error, r, "cannot map a user namespace") : r;
}

int idmap_open(uid_t inner, User user, Error *error) {
    return open_namespace(name_format("%u %u 1", inner, user.uid), name_format("%u %u 1", inner, user.gid), error);
}

static Name map_root_to(uint32_t id) {
    return name_format("0 %u 1\n1 1 %u\n%u %u %u", id, id - 1, id + 1, id + 1, UINT32_MAX - id - 1);
}

int idmap_open_host(User user, Error *error) {
    return open_namespace(map_root_to(user.uid), map_root_to(user.gid), error);
}
