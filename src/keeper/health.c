#include "keeper/health.h"

#include "keeper/tier.h"

void health_check(Keeper *keeper) {
    if (keeper->ledger.result == RESULT_DISK_FAILED || !keeper->tier->has_disk_failed(keeper))
        return;

    /* This result beats an earlier one: the files of a task that lingers cannot be trusted any more. */
    keeper->ledger.result = RESULT_DISK_FAILED;
    keeper_end(keeper, RESULT_DISK_FAILED);
}
