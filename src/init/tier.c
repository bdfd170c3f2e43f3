#include "init/tier.h"

#include "wire/tier.h"

static const InitTier *const tiers[TIER_COUNT + 1] = {
    [TIER_NATIVE] = &native_tier,
    [TIER_GVISOR] = &gvisor_tier,
    [TIER_MICROVM] = &native_tier,
};

const InitTier *init_tier;

void tier_choose(const char *name) {
    init_tier = tiers[name ? tier_by_name(name) : TIER_NATIVE];
}
