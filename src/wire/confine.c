#include "wire/confine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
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
