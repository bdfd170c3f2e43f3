#include "setup/privilege.h"

#include <sched.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* For the pipes of every job and of the background processes that they leave. It comes on top of the commands' limit,
 * because descriptors in flight are counted by user: commands must not be able to use up the keeper's. */
#define SUPERVISOR_DESCRIPTORS 8192

int privilege_limit(const Limits *limits, Error *error) {
    const struct {
        __rlimit_resource_t resource;
        const char *name;
        rlim_t value;
    } table[] = {
        /* At 0 the kernel would still pipe a crashed process's memory to systemd-coredump. At 1 it does not. */
        {RLIMIT_CORE, "RLIMIT_CORE", 1},
        {RLIMIT_NOFILE, "RLIMIT_NOFILE", limits->of[LIMIT_DESCRIPTORS] + SUPERVISOR_DESCRIPTORS},
        {RLIMIT_MEMLOCK, "RLIMIT_MEMLOCK", 8 * MIB},
        {RLIMIT_RTPRIO, "RLIMIT_RTPRIO", 0},
        {RLIMIT_NICE, "RLIMIT_NICE", 0},
    };

    for (size_t i = 0; i < ELEMENTSOF(table); i++)
        if (setrlimit(table[i].resource, &(struct rlimit){table[i].value, table[i].value}) < 0)
            return error_errno(error, errno, "cannot set %s", table[i].name);
    return 0;
}

/* Not cap_set_mode(CAP_MODE_NOPRIV): it also locks PR_SET_KEEPCAPS, and ping exits if it cannot set that. */
int privilege_drop(User user, Error *error) {
    cap_t none = cap_init();
    int r = none ? cap_reset_ambient() : -1;

    for (cap_value_t capability = 0; capability < cap_max_bits() && r >= 0; capability++)
        r = cap_drop_bound(capability);
    if (r < 0 || cap_setgroups(user.gid, 0, NULL) < 0 || cap_setuid(user.uid) < 0 || cap_set_proc(none) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        r = error_errno(error, errno, "cannot drop privileges");
    cap_free(none);
    return r;
}

/* The namespace is root's and owns no other, and entering it fills the capability sets that are then emptied. */
int privilege_drop_as_root(int user_namespace, Error *error) {
    if (setns(user_namespace, CLONE_NEWUSER) < 0)
        return error_errno(error, errno, "cannot enter the task's user namespace");
    return privilege_drop((User){0, 0}, error);
}
