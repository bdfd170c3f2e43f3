/* Isolation=native: the commands' cgroups and their disk are the host's, where the keeper reaches them itself. */

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/timer.h"
#include "keeper/cgroup.h"
#include "keeper/group.h"
#include "unit/usage.h"

/* By then the answer to the last command has reached its caller. */
#define SPARE_DELAY_USEC (50 * USEC_PER_MSEC)

/* The next command's cgroup, made while nobody waits for it. */
static struct {
    Group group; /* its handle is 0 if there is none */
    uint64_t memory_max;
    sd_event_source *timer;
} spare;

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

const CgroupFiles native_cgroups = {read_file, write_file, make_cgroup, remove_cgroup};

static void drop_spare(Keeper *keeper) {
    if (spare.group.handle != 0)
        (void) cgroup_close_group(keeper, &spare.group);
    spare.group.handle = 0;
}

static int on_spare_due(sd_event_source *source, uint64_t now, void *userdata) {
    Keeper *keeper = userdata;

    if (spare.group.handle != 0 || keeper->ledger.state == TASK_ENDED)
        return 0;
    spare.group.handle = keeper->last_handle + 1;
    spare.memory_max = keeper->limits.of[LIMIT_MEMORY];
    if (cgroup_open_group(keeper, &spare.group, &(Error){0}) < 0)
        spare.group.handle = 0;
    return 0;
}

static int want_spare(Keeper *keeper) {
    return timer_set(keeper->event, &spare.timer, SPARE_DELAY_USEC, on_spare_due, keeper);
}

static int open_group(Keeper *keeper, Group *group, Error *error) {
    spare.timer = sd_event_source_disable_unref(spare.timer);
    if (spare.group.handle == group->handle && spare.memory_max == keeper->limits.of[LIMIT_MEMORY]) {
        spare.group.handle = 0;
        return 0;
    }
    drop_spare(keeper);
    return cgroup_open_group(keeper, group, error);
}

static int close_group(Keeper *keeper, Group *group) {
    int r = cgroup_close_group(keeper, group);

    if (r >= 0)
        (void) want_spare(keeper);
    return r;
}

/* Some kernels kill whatever is cloned into a cgroup that has ever been killed. */
static int act(Keeper *keeper, const Group *group, Action action) {
    if (!group && action == ACTION_KILL)
        drop_spare(keeper);
    return cgroup_act(keeper, group, action);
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
    .has_outlets = true,
    .start = want_spare,
    .open_group = open_group,
    .close_group = close_group,
    .act = act,
    .count = cgroup_count,
    .cgroups = &native_cgroups,
    .measure_disk = native_measure_disk,
    .has_disk_failed = native_has_disk_failed,
};
