/* Isolation=native: the commands' cgroups and their disk are the host's, where the keeper reaches them itself. */

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "keeper/cgroup.h"
#include "unit/usage.h"

static int read_file(const Keeper *keeper, const char *path, Buffer *text, size_t limit) {
    return file_read(KEEPER_FD_CGROUP, path, text, limit);
}

static int write_file(const Keeper *keeper, const char *path, const char *value) {
    return file_printf(KEEPER_FD_CGROUP, path, "%s", value);
}

static int make_cgroup(const Keeper *keeper, const char *path) {
    return mkdirat(KEEPER_FD_CGROUP, path, 0755) < 0 ? -errno : 0;
}

static int remove_cgroup(const Keeper *keeper, const char *path) {
    return unlinkat(KEEPER_FD_CGROUP, path, AT_REMOVEDIR) < 0 ? -errno : 0;
}

int native_measure_disk(const Keeper *keeper, struct statfs *ret) {
    return fstatfs(KEEPER_FD_SCRATCH, ret) < 0 ? -errno : 0;
}

/* ext4 counts a failed write of metadata as an error, and one of data as a warning. */
bool native_has_disk_failed(const Keeper *keeper) {
    return cgroup_counter(KEEPER_FD_HEALTH, ".", "errors_count", NULL) > 0 ||
           cgroup_counter(KEEPER_FD_HEALTH, ".", "warning_count", NULL) > 0;
}

const KeeperTier native_tier = {
    .process = "cordon-init",
    .open_group = cgroup_open_group,
    .close_group = cgroup_close_group,
    .act = cgroup_act,
    .count = cgroup_count,
    .cgroups = &(const CgroupFiles){read_file, write_file, make_cgroup, remove_cgroup},
    .measure_disk = native_measure_disk,
    .has_disk_failed = native_has_disk_failed,
};
