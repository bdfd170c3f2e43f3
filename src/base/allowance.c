#include "base/allowance.h"

#include <time.h>

#include "base/quantity.h"

bool allowance_take_at(Allowance *allowance, uint64_t count, uint64_t burst, uint64_t per_second, uint64_t now) {
    uint64_t cost = USEC_PER_SEC / per_second;
    uint64_t until = MAX(allowance->spent_until, now) + MIN(count, burst) * cost;

    if (until > now + burst * cost)
        return false;
    allowance->spent_until = until;
    return true;
}

bool allowance_take(Allowance *allowance, uint64_t burst, uint64_t per_second) {
    return allowance_take_at(allowance, 1, burst, per_second, now_usec(CLOCK_MONOTONIC));
}
