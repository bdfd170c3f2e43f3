#include "policy/tier.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "policy/filter.h"
#include "wire/sandbox.h"

/* For a guest's kernel and supervisor, and for QEMU itself. Each also takes a share for keeping track of the pages. */
#define GUEST_MEMORY (192 * MIB)
#define QEMU_MEMORY (128 * MIB)
#define PAGE_TABLES_DIVISOR 24
#define GUEST_PAGES_DIVISOR 32
/* What a command in gVisor's sandbox may take in the time that the keeper needs to kill it. */
#define RUNSC_OVERSHOOT (160 * MIB)
#define RUNSC_OVERSHOOT_DIVISOR 8
/* gVisor keeps a thread in each process for every thread of its own that has run it. */
#define RUNSC_THREADS 128
#define RUNSC_THREADS_PER_PROCESS 64

static const Obstacle runsc_obstacles[] = {
    {"user/max_user_namespaces", "0", "user namespaces"},
    {"kernel/unprivileged_userns_clone", "0", "user namespaces without privilege"},
    {"kernel/yama/ptrace_scope", "3", "ptrace"},
    {0},
};

const TierInfo tier_info[TIER_COUNT] = {
    [TIER_NATIVE] = {.is_resizable = true},
    [TIER_GVISOR] = {.program = GVISOR_PROGRAM,
                     .package = "runsc",
                     .obstacles = runsc_obstacles,
                     .runtime_filter = task_seccomp,
                     .runtime_widening = "@user-namespaces",
                     .command_filter = gvisor_seccomp,
                     .memory = SANDBOX_MEMORY + RUNSC_OVERSHOOT,
                     .memory_divisor = RUNSC_OVERSHOOT_DIVISOR,
                     .processes = RUNSC_THREADS,
                     .processes_per_process = RUNSC_THREADS_PER_PROCESS},
    [TIER_MICROVM] = {.program = MICROVM_PROGRAM,
                      .package = "qemu-system-x86",
                      .device = "kvm",
                      .device_advice = "turn on virtualisation, and load the module kvm_intel or kvm_amd",
                      .runtime_filter = task_seccomp,
                      .has_own_volumes = true,
                      .memory = GUEST_MEMORY + QEMU_MEMORY,
                      .memory_divisor = PAGE_TABLES_DIVISOR,
                      .cpu = 100},
};

int tier_check_name(const char *name, Error *error) {
    if (tier_by_name(name) == TIER_COUNT)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not one of native, gvisor and microvm", name);
    return 0;
}

int tier_check_settings(Tier tier, const char *directory, Error *error) {
    for (const Obstacle *obstacle = tier_info[tier].obstacles; obstacle && obstacle->setting; obstacle++) {
        AUTO(buffer_done) Buffer text = {0};
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/%s", directory, obstacle->setting);
        (void) file_read(AT_FDCWD, path, &text, KIB);
        buffer_truncate(&text, strcspn(buffer_data(&text), "\n"));
        if (streq(buffer_data(&text), obstacle->value))
            return error_set(error, ERROR_START_FAILED, "Isolation=%s needs %s, but %.200s is %s", tier_name(tier),
                             obstacle->need, path, obstacle->value);
    }
    return 0;
}

int tier_check_host(Tier tier, Error *error) {
    const TierInfo *info = &tier_info[tier];
    char device[64];

    if (info->program && access(info->program, X_OK) < 0)
        return error_set(error, ERROR_START_FAILED, "Isolation=%s needs %s: install the package %s", tier_name(tier),
                         info->program, info->package);
    /* Not in /dev, of which cordond sees little. */
    snprintf(device, sizeof(device), "/sys/class/misc/%s", info->device ?: "");
    if (info->device && access(device, F_OK) < 0)
        return error_set(error, ERROR_START_FAILED, "Isolation=%s needs /dev/%s for the package %s: %s",
                         tier_name(tier), info->device, info->package, info->device_advice);
    /* cordond sees none of them, and leaves this to setup. */
    return tier_check_settings(tier, "/proc/sys", error);
}

Limits tier_host_limits(const Message *spec) {
    const TierInfo *info = &tier_info[tier_of(spec)];
    Limits limits = limits_from_message(spec);

    limits.of[LIMIT_MEMORY] +=
        info->memory + (info->memory_divisor ? limits.of[LIMIT_MEMORY] / info->memory_divisor : 0);
    limits.of[LIMIT_CPU] += info->cpu;
    limits.of[LIMIT_PROCESSES] += info->processes + info->processes_per_process * limits.of[LIMIT_PROCESSES];
    /* The kernel takes no pids.max that is much higher. */
    limits.of[LIMIT_PROCESSES] = MIN(limits.of[LIMIT_PROCESSES], limit_info[LIMIT_PROCESSES].maximum);
    return limits;
}

uint64_t microvm_memory(const Limits *limits) {
    return limits->of[LIMIT_MEMORY] + limits->of[LIMIT_MEMORY] / GUEST_PAGES_DIVISOR + GUEST_MEMORY;
}
