#include "wire/confine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>

int confine_from_message(const Message *message, Field field) {
    int r = -ENODATA;

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -errno;

    FIELD_FOREACH (value, message) {
        if (value.field != field)
            continue;
        if (value.size % sizeof(struct sock_filter) != 0 || value.size / sizeof(struct sock_filter) > BPF_MAXINSNS)
            return -EBADMSG;

        struct sock_fprog program = {(unsigned short) (value.size / sizeof(struct sock_filter)), (void *) value.data};
        if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) < 0)
            return -errno;
        r = 0;
    }
    return r;
}

int confine_to_cpus(uint64_t first, uint64_t wanted) {
    cpu_set_t allowed, chosen = {0};

    /* A machine with more processors than a cpu_set_t holds goes without: the quota still applies. */
    if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
        return errno == EINVAL ? 0 : -errno;

    uint64_t total = (uint64_t) CPU_COUNT(&allowed), rank = total - first % total;
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && rank++ % total < wanted)
            CPU_SET(cpu, &chosen);
    return sched_setaffinity(0, sizeof(chosen), &chosen) < 0 ? -errno : 0;
}
