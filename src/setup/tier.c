#include "setup/tier.h"

static const SetupTier *const tiers[TIER_COUNT + 1] = {
    [TIER_NATIVE] = &native_tier,
    [TIER_GVISOR] = &gvisor_tier,
    [TIER_MICROVM] = &microvm_tier,
};

int tier_find(const Message *spec, const SetupTier **ret, Error *error) {
    *ret = tiers[tier_of(spec)];
    if (!*ret)
        return error_set(error, ERROR_START_FAILED, "this cordon-setup cannot run Isolation=%.100s",
                         message_text(spec, FIELD_ISOLATION));
    return 0;
}
