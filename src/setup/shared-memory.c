#include "setup/shared-memory.h"

#include <inttypes.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/mounts.h"
#include "unit/layout.h"

static QuantityText size_of(const Limits *limits) {
    return quantity_format(QUANTITY_COUNT, limits->of[LIMIT_MEMORY] / 2);
}

static QuantityText files_of(const Limits *limits) {
    return quantity_format(QUANTITY_COUNT, limits->of[LIMIT_MEMORY] / (32 * KIB));
}

int shared_memory_mount(const char *path, const Limits *limits, Error *error) {
    Name options = name_format("mode=1777,size=%s,nr_inodes=%s", size_of(limits).text, files_of(limits).text);

    return mounts_new("tmpfs", path, MS_NOSUID | MS_NODEV, options.text, error);
}

int shared_memory_limit_segments(int sysctl, const Limits *limits, Error *error) {
    int r = file_printf(sysctl, "shmall", "%" PRIu64, limits->of[LIMIT_MEMORY] / 4 / (uint64_t) getpagesize());

    return r < 0 && r != -ENOENT ? error_errno(error, r, "cannot limit shared memory") : 0;
}

int shared_memory_resize(int mount, int sysctl, int process, const Limits *limits, Error *error) {
    AUTO_CLOSE int files = fspick(mount, "", FSPICK_EMPTY_PATH | FSPICK_CLOEXEC);

    if (files < 0 || fsconfig(files, FSCONFIG_SET_STRING, "size", size_of(limits).text, 0) < 0 ||
        fsconfig(files, FSCONFIG_SET_STRING, "nr_inodes", files_of(limits).text, 0) < 0 ||
        fsconfig(files, FSCONFIG_CMD_RECONFIGURE, NULL, NULL, 0) < 0)
        return error_errno(error, errno, "cannot resize /dev/shm");
    if (setns(process, CLONE_NEWIPC) < 0)
        return error_errno(error, errno, "cannot enter the task's IPC namespace");
    return shared_memory_limit_segments(sysctl, limits, error);
}
