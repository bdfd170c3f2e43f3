#include "keeper/group.h"

#include <inttypes.h>

#include "keeper/job.h"

int group_new(Keeper *keeper, uint64_t handle, Group **ret, Error *error) {
    AUTO_FREE Group *group = calloc(1, sizeof(Group));
    if (!group)
        return error_oom(error);

    group->handle = handle;
    int r = keeper->tier->open_group(keeper, group, error);
    if (r < 0)
        return r;

    TAILQ_INSERT_TAIL(&keeper->groups, group, link);
    *ret = TAKE_PTR(group);
    return 0;
}

void groups_prune(Keeper *keeper) {
    TAILQ_FOREACH_SAFE (group, &keeper->groups, link) {
        const Job *job = job_find(keeper, group->handle);

        if ((!job || job->done) && keeper->tier->close_group(keeper, group) >= 0) {
            TAILQ_REMOVE(&keeper->groups, group, link);
            free(group);
        }
    }
}

void group_kill(Keeper *keeper, const Group *group) {
    int r = tier_act(keeper, group, ACTION_KILL);

    if (r < 0)
        log_warning("Cannot kill command %" PRIu64 ": %s", group->handle, strerror(-r));
}

bool group_is_empty(const Keeper *keeper, const Group *group) {
    return tier_count(keeper, group, COUNTER_POPULATED) == 0;
}
