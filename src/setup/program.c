#include "setup/program.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"

int program_open(const char *path, Error *error) {
    int fd = open(path, O_PATH | O_CLOEXEC);

    return fd < 0 ? error_errno(error, errno, "cannot open %s", path) : fd;
}

int program_become(int program, const char *const *argv, const int *fds, size_t count, Error *error) {
    AUTO_FREE int *all = calloc(count + 1, sizeof(int));
    if (!all)
        return error_oom(error);

    memcpy(all, fds, count * sizeof(int));
    all[count] = program;
    int r = fd_arrange(0, all, count + 1);
    if (r >= 0 &&
        (fcntl((int) count, F_SETFD, FD_CLOEXEC) < 0 || fexecve((int) count, (char **) argv, (char *[]){NULL}) < 0))
        r = -errno;
    return error_errno(error, r, "cannot run %s", argv[0]);
}
