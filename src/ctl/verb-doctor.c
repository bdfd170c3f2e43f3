/* doctor: each thing that cordon needs of a host is a row of a table, with a probe and the way to meet it. */

#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "audit/journal.h"
#include "base/fd.h"
#include "base/strv.h"
#include "client/client.h"
#include "client/output.h"
#include "config.h"
#include "ctl/probe-watcher.h"
#include "ctl/verbs.h"
#include "policy/profile.h"
#include "policy/tier.h"

#define ANSWER_TIMEOUT (2 * USEC_PER_MINUTE)

/* A probe says what it found in the Error, whether that is good or bad. */
typedef int Probe(const char *subject, Error *finding);
#define found(finding, ...) (error_format(finding, ERROR_FAILED, __VA_ARGS__), 0)
#define lacking(finding, ...) error_set(finding, ERROR_FAILED, __VA_ARGS__)

static int probe_bus(const char *subject, Error *finding) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    const char *name;

    int r = client_connect(&bus, finding);
    if (r < 0)
        return r;
    r = sd_bus_get_unique_name(bus, &name);
    return r < 0 ? error_errno(finding, r, "the system bus does not answer") : found(finding, "the system bus answers");
}

static int probe_systemd(const char *subject, Error *finding) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    AUTO_FREE char *version = NULL;

    if (access("/run/systemd/system", F_OK) < 0)
        return lacking(finding, "PID 1 is not systemd");
    int r = client_connect(&bus, finding);
    if (r < 0)
        return r;
    r = sd_bus_get_property_string(bus, "org.freedesktop.systemd1", "/org/freedesktop/systemd1",
                                   "org.freedesktop.systemd1.Manager", "Version", NULL, &version);
    if (r < 0)
        return error_errno(finding, r, "cannot ask systemd for its version");
    error_format(finding, ERROR_FAILED, "systemd %s is PID 1", version);
    return strtoul(version + strcspn(version, DIGITS), NULL, 10) >= 252 ? 0 : -EOPNOTSUPP;
}

static int probe_cgroups(const char *subject, Error *finding) {
    static const char *const needed[] = {"cpu", "memory", "pids", "io"};
    AUTO(strv_freep) char **controllers = NULL;
    AUTO(buffer_done) Buffer text = {0};
    struct statfs status;

    if (statfs("/sys/fs/cgroup", &status) < 0 || status.f_type != CGROUP2_SUPER_MAGIC)
        return lacking(finding, "/sys/fs/cgroup is not cgroup v2");
    int r = file_read(AT_FDCWD, "/sys/fs/cgroup/cgroup.controllers", &text, 4 * KIB);
    if (r < 0 || (r = strv_append_words(&controllers, buffer_data(&text))) < 0)
        return error_errno(finding, r, "cannot read /sys/fs/cgroup/cgroup.controllers");

    for (size_t i = 0; i < ELEMENTSOF(needed); i++)
        if (!strv_contains(controllers, needed[i]))
            return lacking(finding, "the %s controller is missing", needed[i]);
    return found(finding, "cgroup v2 with cpu, memory, pids and io");
}

static int probe_kernel(const char *subject, Error *finding) {
    struct utsname system;

    uname(&system);
    error_format(finding, ERROR_FAILED, "Linux %s", system.release);
    return strverscmp(system.release, "5.14") >= 0 ? 0 : -EOPNOTSUPP;
}

static int probe_seccomp(const char *subject, Error *finding) {
    if (syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){SECCOMP_RET_ERRNO}) < 0)
        return error_errno(finding, errno, "the kernel has no seccomp filters");
    return found(finding, "the kernel has seccomp filters");
}

static bool module_is_listed(const char *module, const char *list) {
    AUTO(buffer_done) Buffer text = {0};
    char path[PATH_MAX], file[64];
    struct utsname system;

    uname(&system);
    snprintf(path, sizeof(path), "/lib/modules/%s/%s", system.release, list);
    snprintf(file, sizeof(file), "/%s.ko", module);
    return file_read(AT_FDCWD, path, &text, 64 * MIB) >= 0 && strstr(buffer_data(&text), file);
}

static int probe_module(const char *module, Error *finding) {
    AUTO(buffer_done) Buffer disabled = {0};
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "/sys/module/%s", module);
    for (char *dash = path; (dash = strchr(dash, '-'));)
        *dash = '_';
    if (access(path, F_OK) == 0)
        return found(finding, "loaded");
    if (module_is_listed(module, "modules.builtin"))
        return found(finding, "built in");
    if (!module_is_listed(module, "modules.dep"))
        return lacking(finding, "the running kernel has no module %s", module);
    if (file_read(AT_FDCWD, "/proc/sys/kernel/modules_disabled", &disabled, KIB) >= 0 &&
        buffer_data(&disabled)[0] == '1')
        return lacking(finding, "it is not loaded, and kernel.modules_disabled is set");
    return found(finding, "loadable");
}

static int probe_scratch(const char *directory, Error *finding) {
    static _Alignas(4096) const char block[4096];
    AUTO(profile_freep) Profile *profile = NULL;
    struct statfs status;

    if (geteuid() != 0)
        return found(finding, "only root can look at %s; the task below tries it", directory);

    AUTO_CLOSE int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || fstatfs(fd, &status) < 0)
        return error_errno(finding, errno, "cannot make an unnamed file (O_TMPFILE) in %s", directory);
    if (fallocate(fd, 0, 0, sizeof(block)) < 0)
        return error_errno(finding, errno, "cannot reserve space (fallocate) in %s", directory);
    if (fcntl(fd, F_SETFL, O_DIRECT) < 0 || pwrite(fd, block, sizeof(block), 0) < 0)
        return error_errno(finding, errno, "cannot use direct I/O in %s", directory);

    uint64_t space = (uint64_t) status.f_bavail * (uint64_t) status.f_frsize;
    uint64_t needed = profile_load(profile_directories, "default", &profile, finding) >= 0
                          ? profile->limits.of[LIMIT_SCRATCH]
                          : limit_info[LIMIT_SCRATCH].fallback;
    error_format(finding, ERROR_FAILED, "%s has %s free, and a default task takes %s", directory,
                 quantity_format_rounded(QUANTITY_SIZE, space).text, quantity_format(QUANTITY_SIZE, needed).text);
    return space >= needed ? 0 : -ENOSPC;
}

static int probe_journal(const char *path, Error *finding) {
    struct stat status;

    if (stat(path, &status) < 0 || !S_ISSOCK(status.st_mode))
        return lacking(finding, "there is no socket %s", path);
    return found(finding, "%s is there", path);
}

static int probe_profiles(const char *subject, Error *finding) {
    AUTO(strv_freep) char **names = NULL;
    size_t count = 0;

    int r = profile_list(profile_directories, &names, finding);
    if (r < 0)
        return r;
    STRV_FOREACH (name, names) {
        AUTO(profile_freep) Profile *profile = NULL;

        r = profile_load(profile_directories, *name, &profile, finding);
        if (r < 0 && finding->kind != ERROR_NO_SUCH_PROFILE)
            return r;
        count += r >= 0;
    }
    return count > 0 ? found(finding, "%zu found, and none has an error", count) : lacking(finding, "there is none");
}

/* Root needs neither polkit nor the groups, so on a host that only root uses they may be missing. */
static int probe_roles(const char *action_file, Error *finding) {
    const char *missing = access("/usr/share/dbus-1/system-services/org.freedesktop.PolicyKit1.service", F_OK) < 0
                              ? "polkit is not installed"
                          : access(action_file, F_OK) < 0 ? "polkit lacks cordon's actions"
                          : !getgrnam("cordon")           ? "there is no group cordon"
                                                          : NULL;

    if (!missing)
        return found(finding, "polkit has cordon's actions, and the group cordon is there");
    error_format(finding, ERROR_FAILED, "%s, so only root can use cordon", missing);
    return geteuid() == 0 ? 0 : -ENOENT;
}

static int probe_tier(const char *name, Error *finding) {
    Tier tier = tier_by_name(name);

    return tier_check_host(tier, finding)
               ?: found(finding, "Isolation=%s has %s", name, tier_info[tier].program ?: "the host's kernel");
}

static int ask_cordond(const Call *call, json_t **ret, Error *finding) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    return client_connect(&bus, finding) ?: manager_call(bus, call, ret, finding);
}

static int probe_daemon(const char *subject, Error *finding) {
    const Call call = {"org.freedesktop.DBus.Properties", "GetAll", .text = "io.cordon1.Manager",
                       .timeout = ANSWER_TIMEOUT};
    json_auto_t *reply = NULL;

    int r = ask_cordond(&call, &reply, finding);
    return r < 0 ? r : found(finding, "version %s answers", member_text(json_array_get(reply, 0), "Version"));
}

static int probe_task(const char *subject, Error *finding) {
    json_auto_t *options = json_pack("{s:s}", "Agent", "cordonctl-doctor"), *reply = NULL;
    const Call call = {.member = "Run",
                       .text = "",
                       .argv = (char *[]){(char *) "true", NULL},
                       .options = options,
                       .timeout = ANSWER_TIMEOUT};

    int r = ask_cordond(&call, &reply, finding);
    /* The profile may fix the agent's name. */
    if (r < 0 && finding->kind == ERROR_ABOVE_CEILING && json_object_clear(options) == 0)
        r = ask_cordond(&call, &reply, finding);
    if (r < 0)
        return r;

    json_int_t status = json_integer_value(json_array_get(reply, 0));
    if (status != 0)
        return lacking(finding, "\"true\" exited with %d: %s", (int) status,
                       json_string_value(json_array_get(reply, 2)) ?: "");
    return found(finding, "a task ran \"true\"");
}

#define MODULE(name) \
    { name, probe_module, name, "Install the modules of the running kernel, and run \"modprobe " name "\"." }

/* clang-format off */
static const struct {
    const char *id;
    Probe *probe;
    const char *subject, *remedy;
    bool optional; /* its lack is a warning */
} checks[] = {
    {"systemd", probe_systemd, NULL, "Boot with systemd 252 or later."},
    {"cgroups", probe_cgroups, NULL, "Boot with systemd.unified_cgroup_hierarchy=1, and without cgroup_disable=."},
    {"kernel", probe_kernel, NULL, "Use Linux 5.14 or later, which has cgroup.kill."},
    {"seccomp", probe_seccomp, NULL, "Use a kernel with CONFIG_SECCOMP_FILTER."},
    MODULE("dm-crypt"),
    MODULE("loop"),
    MODULE("ext4"),
    MODULE("overlay"),
    MODULE("nf_tables"),
    MODULE("nft_tproxy"),
    MODULE("nft_reject_inet"),
    MODULE("nft_log"),
    MODULE("nfnetlink_log"),
    {"erofs", probe_module, "erofs",
     "Only images need it. Install the modules of the running kernel, and run \"modprobe erofs\".", .optional = true},
    {"scratch", probe_scratch, CORDON_SCRATCH_DIR,
     "As root, run \"systemd-tmpfiles --create cordon.conf\", and keep " CORDON_SCRATCH_DIR " on ext4 or XFS, with "
     "room for each task's ScratchSize=."},
    {"bus", probe_bus, NULL, "Install dbus or dbus-broker, and run \"systemctl start dbus\"."},
    {"journal", probe_journal, JOURNAL_SOCKET, "Run \"systemctl start systemd-journald.socket\"."},
    {"profiles", probe_profiles, NULL, "Correct what \"cordonctl profile check\" reports."},
    {"roles", probe_roles, "/usr/share/polkit-1/actions/io.cordon1.policy",
     "As root, install polkitd, and run " CORDON_LIBEXEC_DIR "/cordon-activate."},
    {"native", probe_tier, "native", "Meet the requirements above."},
    {"gvisor", probe_tier, "gvisor", "Only this tier, and so the profile untrusted, needs it.", .optional = true},
    {"microvm", probe_tier, "microvm", "Only this tier needs it.", .optional = true},
    {"cordond", probe_daemon, NULL,
     "Be root or in the group cordon. After installing, run " CORDON_LIBEXEC_DIR "/cordon-activate. See "
     "\"journalctl -u cordond\"."},
    {"task", probe_task, NULL, "Meet the requirements above, and see \"journalctl -u 'cordon*'\"."},
    {"watcher", probe_watcher, NULL,
     "Audit=full needs Linux 6.1 or later with BTF, without preempt=full or lockdown=confidentiality. See "
     "\"journalctl -u cordon-watch\"."},
};
/* clang-format on */

int verb_doctor(const Arguments *arguments, Error *error) {
    int status = 0;

    for (size_t i = 0; i < ELEMENTSOF(checks); i++) {
        Error finding;

        bool met = checks[i].probe(checks[i].subject, &finding) >= 0, ok = met || checks[i].optional;
        if (arguments->json) {
            json_auto_t *object = json_pack("{s:s,s:b,s:o,s:s*}", "id", checks[i].id, "ok", ok, "message",
                                            json_text(finding.message), "remedy", met ? NULL : checks[i].remedy);
            if (!object)
                return error_oom(error);
            print_json(object);
        } else {
            print_line("%-4s  %-9s  %s", met ? "ok" : ok ? "warn" : "FAIL", checks[i].id, finding.message);
            if (!met)
                print_line("%17s%s", "", checks[i].remedy);
        }
        fflush(stdout);
        status = ok ? status : EXIT_CORDON;
    }
    return status;
}
