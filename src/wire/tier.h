#pragma once

/* The ways to run cordon-init: a profile's Isolation=. Whatever differs between them is a row of a table, in the tier.c
 * of policy, setup, keeper and init. */

#include "wire/message.h"

/* From the weakest to the strongest. The names cross the wire. */
typedef enum Tier {
    TIER_NATIVE,
    TIER_GVISOR,
    TIER_MICROVM,
    TIER_COUNT,
} Tier;

static inline const char *tier_name(Tier tier) {
    return (const char *const[]){"native", "gvisor", "microvm"}[tier];
}

/* TIER_COUNT if there is none. */
static inline Tier tier_by_name(const char *name) {
    Tier tier = 0;

    while (tier < TIER_COUNT && !streq(tier_name(tier), name))
        tier++;
    return tier;
}

static inline Tier tier_of(const Message *spec) {
    return tier_by_name(message_text(spec, FIELD_ISOLATION) ?: tier_name(TIER_NATIVE));
}
