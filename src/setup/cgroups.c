#include "setup/cgroups.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "unit/layout.h"

#define CPU_PERIOD_USEC 100000

static int check_membership(const char *unit, Error *error) {
    AUTO(buffer_done) Buffer actual = {0};
    char expected[sizeof(Name) + 8];

    snprintf(expected, sizeof(expected), "0::%s\n", unit + strlen(CGROUP_MOUNT));
    int r = file_read(AT_FDCWD, "/proc/self/cgroup", &actual, 64 * KIB);
    if (r < 0)
        return error_errno(error, r, "cannot read /proc/self/cgroup");
    if (!strstr(buffer_data(&actual), expected) || access(CGROUP_MOUNT "/cgroup.controllers", F_OK) < 0)
        return error_set(error, ERROR_FAILED, "the unit is not in %s; cordon needs cgroup v2 alone, mounted there",
                         unit);
    return 0;
}

static int set(int unit, const char *file, const char *value, Error *error) {
    int r = file_printf(unit, file, "%s", value);

    return r < 0 ? error_errno(error, r, "cannot write \"%s\" to the cgroup file %s", value, file) : 0;
}

static int set_number(int unit, const char *file, uint64_t value, Error *error) {
    return set(unit, file, quantity_format(QUANTITY_COUNT, value).text, error);
}

static int forbid_swap(int unit, Error *error) {
    AUTO(buffer_done) Buffer swaps = {0};

    /* A kernel without swap at all has neither file. */
    if (faccessat(unit, CGROUP_PAYLOAD "/memory.swap.max", F_OK, 0) < 0 &&
        file_read(AT_FDCWD, "/proc/swaps", &swaps, MIB) == -ENOENT)
        return 0;
    return set(unit, CGROUP_PAYLOAD "/memory.swap.max", "0", error);
}

static int make_tree(int unit, Error *error) {
    static const char *const cgroups[] = {CGROUP_SUPERVISOR, CGROUP_PAYLOAD, CGROUP_COMMANDS, CGROUP_TRANSFERS};
    static const struct {
        const char *file, *value;
    } steps[] = {
        /* A cgroup that hands controllers down cannot hold processes. */
        {CGROUP_SUPERVISOR "/cgroup.procs", "0"},
        {"cgroup.subtree_control", "+cpu +memory +io +pids"},
        {CGROUP_PAYLOAD "/cgroup.subtree_control", "+memory +io +pids"},
        /* Not pids: without it, every kernel counts refused forks in the same place. */
        {CGROUP_COMMANDS "/cgroup.subtree_control", "+memory +io"},
    };
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(cgroups); i++)
        if (mkdirat(unit, cgroups[i], 0755) < 0)
            return error_errno(error, errno, "cannot make the cgroup %s", cgroups[i]);
    for (size_t i = 0; i < ELEMENTSOF(steps) && r >= 0; i++)
        r = set(unit, steps[i].file, steps[i].value, error);
    return r;
}

static int delegate(int unit, User user, Error *error) {
    static const char *const files[] = {
        "cgroup.procs", /* to start a process in another cgroup, one must own that of the common ancestor */
        CGROUP_COMMANDS,
        CGROUP_COMMANDS "/cgroup.freeze",
        CGROUP_COMMANDS "/cgroup.kill",
        CGROUP_TRANSFERS "/cgroup.procs",
        CGROUP_TRANSFERS "/cgroup.kill",
        CGROUP_PAYLOAD "/io.max",
        CGROUP_PAYLOAD "/cgroup.freeze",
    };

    for (size_t i = 0; i < ELEMENTSOF(files); i++)
        if (fchownat(unit, files[i], user.uid, user.gid, 0) < 0)
            return error_errno(error, errno, "cannot delegate the cgroup file %s", files[i]);
    return 0;
}

int cgroups_limit(int unit, const Limits *limits, Error *error) {
    Name quota = name_format("%" PRIu64 " %d", limits->of[LIMIT_CPU] * CPU_PERIOD_USEC / 100, CPU_PERIOD_USEC);
    int r;

    if ((r = set(unit, CGROUP_PAYLOAD "/cpu.max", quota.text, error)) < 0 ||
        (r = set_number(unit, CGROUP_PAYLOAD "/memory.max", limits->of[LIMIT_MEMORY], error)) < 0 ||
        (r = set_number(unit, CGROUP_COMMANDS "/pids.max", limits->of[LIMIT_PROCESSES], error)) < 0)
        return r;
    return set_number(unit, CGROUP_COMMANDS "/cgroup.max.descendants",
                      limits->of[LIMIT_PROCESSES] + 2 * JOBS_RUNNING_MAX, error);
}

int cgroups_build(const char *path, const Limits *limits, User user, Error *error) {
    int r = check_membership(path, error);
    if (r < 0)
        return r;

    AUTO_CLOSE int unit = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (unit < 0)
        return error_errno(error, errno, "cannot open %s", path);
    if (unshare(CLONE_NEWCGROUP) < 0)
        return error_errno(error, errno, "cannot make a cgroup namespace");

    if ((r = make_tree(unit, error)) < 0 || (r = forbid_swap(unit, error)) < 0 ||
        (r = cgroups_limit(unit, limits, error)) < 0)
        return r;
    return delegate(unit, user, error);
}

static QuantityText rate(const Limits *limits, Limit limit) {
    return limits->of[limit] == UNLIMITED ? (QuantityText){"max"} : quantity_format(QUANTITY_COUNT, limits->of[limit]);
}

int cgroups_limit_io_at(int unit, const Limits *limits, dev_t device, Error *error) {
    char value[256];

    snprintf(value, sizeof(value), "%u:%u rbps=%s wbps=%s riops=%s wiops=%s", major(device), minor(device),
             rate(limits, LIMIT_READ_BANDWIDTH).text, rate(limits, LIMIT_WRITE_BANDWIDTH).text,
             rate(limits, LIMIT_READ_IOPS).text, rate(limits, LIMIT_WRITE_IOPS).text);
    return set(unit, CGROUP_PAYLOAD "/io.max", value, error);
}

int cgroups_limit_io(const char *path, const Limits *limits, dev_t device, Error *error) {
    AUTO_CLOSE int unit = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return unit < 0 ? error_errno(error, errno, "cannot open %s", path)
                    : cgroups_limit_io_at(unit, limits, device, error);
}
