#include "policy/tier.h"

#include <unistd.h>

const TierInfo tier_info[TIER_COUNT] = {
    [TIER_NATIVE] = {0},
    [TIER_GVISOR] = {.program = GVISOR_PROGRAM, .package = "runsc"},
    [TIER_MICROVM] = {.program = MICROVM_PROGRAM,
                      .package = "qemu-system-x86",
                      .device = MICROVM_DEVICE,
                      .device_advice = "turn on virtualisation, and load the module kvm_intel or kvm_amd"},
};

int tier_check_name(const char *name, Error *error) {
    if (tier_by_name(name) == TIER_COUNT)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not one of native, gvisor and microvm", name);
    return 0;
}

int tier_check_host(Tier tier, Error *error) {
    const TierInfo *info = &tier_info[tier];

    if (info->program && access(info->program, X_OK) < 0)
        return error_set(error, ERROR_START_FAILED, "Isolation=%s needs %s: install the package %s", tier_name(tier),
                         info->program, info->package);
    if (info->device && access(info->device, F_OK) < 0)
        return error_set(error, ERROR_START_FAILED, "Isolation=%s needs %s for the package %s: %s", tier_name(tier),
                         info->device, info->package, info->device_advice);
    return 0;
}

Limits tier_host_limits(const Message *spec) {
    const TierInfo *info = &tier_info[tier_of(spec)];
    Limits limits = limits_from_message(spec);

    limits.of[LIMIT_MEMORY] += info->memory;
    limits.of[LIMIT_PROCESSES] += info->processes + info->processes_per_process * limits.of[LIMIT_PROCESSES];
    return limits;
}
