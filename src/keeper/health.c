#include "keeper/health.h"

#include "unit/usage.h"

/* ext4 counts a failed write of metadata as an error, and one of data as a warning. */
void health_check(Keeper *keeper) {
    if (keeper->ledger.result == RESULT_DISK_FAILED ||
        (cgroup_counter(KEEPER_FD_HEALTH, ".", "errors_count", NULL) == 0 &&
         cgroup_counter(KEEPER_FD_HEALTH, ".", "warning_count", NULL) == 0))
        return;

    /* This result beats an earlier one: the files of a task that lingers cannot be trusted any more. */
    keeper->ledger.result = RESULT_DISK_FAILED;
    keeper_end(keeper, RESULT_DISK_FAILED);
}
