#include "keeper/group.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "keeper/job.h"
#include "unit/usage.h"

static Name group_file(const Group *group, const char *file) {
    Name path;

    snprintf(path.text, sizeof(path.text), "%s/%s", group->cgroup, file);
    return path;
}

int group_new(Keeper *keeper, uint64_t handle, Group **ret, Error *error) {
    AUTO_FREE Group *group = calloc(1, sizeof(Group));
    if (!group)
        return error_oom(error);

    group->handle = handle;
    snprintf(group->cgroup, sizeof(group->cgroup), CGROUP_COMMANDS "/%" PRIu64, handle);
    if (mkdirat(KEEPER_FD_CGROUP, group->cgroup, 0755) < 0)
        return error_errno(error, errno, "cannot make the command's cgroup");

    /* The limit that binds is the payload's. This copy is for runtimes that size their heap by their own cgroup. */
    int r = file_printf(KEEPER_FD_CGROUP, group_file(group, "memory.max").text, "%" PRIu64,
                        keeper->limits.of[LIMIT_MEMORY]);
    if (r >= 0)
        r = file_printf(KEEPER_FD_CGROUP, group_file(group, "memory.oom.group").text, "1");
    if (r < 0) {
        (void) unlinkat(KEEPER_FD_CGROUP, group->cgroup, AT_REMOVEDIR);
        return error_errno(error, r, "cannot limit the command's cgroup");
    }

    TAILQ_INSERT_TAIL(&keeper->groups, group, link);
    *ret = TAKE_PTR(group);
    return 0;
}

void group_free(Keeper *keeper, Group *group) {
    TAILQ_REMOVE(&keeper->groups, group, link);
    free(group);
}

void groups_prune(Keeper *keeper) {
    TAILQ_FOREACH_SAFE (group, &keeper->groups, link) {
        const Job *job = job_find(keeper, group->handle);

        if ((!job || job->done) && unlinkat(KEEPER_FD_CGROUP, group->cgroup, AT_REMOVEDIR) == 0)
            group_free(keeper, group);
    }
}

void group_kill(const Group *group) {
    int r = file_printf(KEEPER_FD_CGROUP, group_file(group, "cgroup.kill").text, "1");

    if (r < 0)
        log_warning("Cannot kill command %" PRIu64 ": %s", group->handle, strerror(-r));
}

uint64_t group_counter(const Group *group, const char *file, const char *key) {
    return cgroup_counter(KEEPER_FD_CGROUP, group->cgroup, file, key);
}

bool group_is_empty(const Group *group) {
    return group_counter(group, "cgroup.events", "populated") == 0;
}

uint64_t group_thread_count(const Keeper *keeper, const Group *group) {
    AUTO(buffer_done) Buffer threads = {0};
    uint64_t count = 0;

    (void) file_read(KEEPER_FD_CGROUP, group_file(group, "cgroup.threads").text, &threads, 32 * MIB);
    for (const char *line = buffer_data(&threads); (line = strchr(line, '\n')); line++)
        count++;
    return count;
}

uint64_t group_bytes_written(const Keeper *keeper, const Group *group) {
    return cgroup_io_bytes(KEEPER_FD_CGROUP, group->cgroup, keeper->ledger.scratch_device, "wbytes") +
           group_counter(group, "memory.stat", "file_dirty");
}
