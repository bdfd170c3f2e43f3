#pragma once

/* A limit on a rate, with room for a burst. */

#include "base/macro.h"

/* A zeroed Allowance is full. */
typedef struct Allowance {
    uint64_t spent_until;
} Allowance;

bool allowance_take(Allowance *allowance, uint64_t burst, uint64_t per_second);
/* Takes several, at a time on CLOCK_MONOTONIC. What is more than the burst takes all of a full one. */
bool allowance_take_at(Allowance *allowance, uint64_t count, uint64_t burst, uint64_t per_second, uint64_t now);
