#pragma once

/* What each isolation tier needs of the host, and what its runtime adds to a task's limits. */

#include "policy/limit.h"
#include "wire/tier.h"

#define MICROVM_PROGRAM "/usr/bin/qemu-system-x86_64"
#define MICROVM_DEVICE "/dev/kvm"

/* A file in /proc/sys, and the value of it that rules a runtime out. */
typedef struct Obstacle {
    const char *setting, *value, *need;
} Obstacle;

typedef struct TierInfo {
    const char *program, *package; /* its runtime, or NULL */
    const char *device, *device_advice;
    const Obstacle *obstacles;    /* up to an empty one, or NULL */
    const char *runtime_filter;   /* the runtime's seccomp policy on the host */
    const char *runtime_widening; /* one word of SystemCallAllow= for it, or NULL */
    const char *command_filter;   /* what commands get on top of command.seccomp */
    bool has_own_volumes;         /* its guest writes their blocks, so no other tier may mount them */
    bool is_resizable;            /* its limits can change after it has started */
    /* The runtime shares the payload's cgroup with the commands, and gets this much on top of their limits. */
    uint64_t memory, processes, processes_per_process, cpu;
    uint64_t memory_divisor; /* and that part of MemoryMax= besides */
} TierInfo;

extern const TierInfo tier_info[TIER_COUNT];

int tier_check_name(const char *name, Error *error);
/* An Error that names the package, unless the host has what the tier needs. */
int tier_check_host(Tier tier, Error *error);
/* The part of that which goes by a directory such as /proc/sys. A setting that cannot be read is no obstacle. */
int tier_check_settings(Tier tier, const char *directory, Error *error);
/* A spec's limits, as the host's kernel enforces them. */
Limits tier_host_limits(const Message *spec);
/* The memory of a microVM's guest. */
uint64_t microvm_memory(const Limits *limits);
