#include "keeper/tier.h"

#include "wire/tier.h"

static const KeeperTier *const tiers[TIER_COUNT + 1] = {
    [TIER_NATIVE] = &native_tier,
    [TIER_GVISOR] = &gvisor_tier,
    [TIER_MICROVM] = &microvm_tier,
};

const KeeperTier *tier_find(const Message *spec) {
    return tiers[tier_of(spec)];
}
