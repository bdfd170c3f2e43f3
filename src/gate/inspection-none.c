/* inspection.h for a task that needs none of it. */

#include "base/fd.h"
#include "gate/inspection.h"

int inspection_init(Gate *gate, const Message *spec, Error *error) {
    if (egress_needs_inspection(spec))
        return error_set(error, ERROR_FAILED, "this task needs cordon-gate-inspect, not cordon-gate");
    return 0;
}

int inspection_to_draft(const Gate *gate, Draft *ready) {
    return 0;
}

int inspection_accept_control(Gate *gate, int fd, void *userdata) {
    return -EOPNOTSUPP;
}

void inspection_hold(Gate *gate, int fd, const Target *target, const Verdict *verdict) {
    fd_close(fd);
}

void inspection_intercept(Gate *gate, int fd, const Target *target, const Verdict *verdict) {
    fd_close(fd);
}

void inspection_catch_up(Gate *gate) {
}

void inspection_close(Gate *gate) {
}
