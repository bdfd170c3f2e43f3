#include "setup/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "setup/mounts.h"
#include "setup/overlay.h"
#include "setup/shared-memory.h"
#include "unit/image.h"
#include "wire/job.h"

/* All tasks share the kernel's 3072 or so. */
#define TERMINALS_MAX "64"

int root_open_stage(const char *directory, Error *error) {
    /* systemd leaves / shared, and nothing that we mount may reach the host. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return error_errno(error, errno, "cannot make a mount namespace");

    int r = mounts_new("tmpfs", directory, MOUNT_INERT, "mode=755", error);
    if (r >= 0 && (chdir(directory) < 0 || mkdir(STAGE_EMPTY, 0755) < 0 || mkdir(STAGE_SCRATCH, 0755) < 0))
        r = error_errno(error, errno, "cannot prepare %s", directory);
    return r;
}

/* The host's top-level links into /usr. Gives the directories that belong with them. */
static int add_system_links(const char *root, char ***ret_directories, Error *error) {
    static const char *const paths[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};

    for (size_t i = 0; i < ELEMENTSOF(paths); i++) {
        Name target = name_format("%s%s", root, paths[i]);
        char link[PATH_MAX] = "";

        if (readlink(paths[i], link, sizeof(link) - 1) >= 0) {
            if (symlink(link, target.text) < 0)
                return error_errno(error, errno, "cannot make %s", target.text);
        } else if (errno != ENOENT && strv_append(ret_directories, paths[i]) < 0)
            return error_oom(error);
    }
    return 0;
}

int root_add_system(const char *root, const char *shared, Error *error) {
    AUTO(strv_freep) char **directories = NULL;

    int r = add_system_links(root, &directories, error);
    STRV_FOREACH (directory, directories) {
        Name target = name_format("%s%s", root, *directory);

        if (r >= 0 && !shared)
            r = mounts_overlay_tree(*directory, target.text, STAGE_EMPTY, error);
        else if (r >= 0 && (mkdir(target.text, 0755) < 0 || mount(name_format("%s%s", shared, *directory).text,
                                                                  target.text, NULL, MS_BIND | MS_REC, NULL) < 0))
            r = error_errno(error, errno, "cannot bind %s", target.text);
    }
    return r;
}

static int add_scratch(const Message *spec, User user, Error *error) {
    static const struct {
        const char *source, *target;
        mode_t mode;
    } places[] = {
        {STAGE_SCRATCH "/workspace", STAGE_TASK TASK_WORKSPACE, 0755},
        {STAGE_SCRATCH "/home", STAGE_TASK TASK_HOME, 0700},
        {STAGE_SCRATCH "/tmp", STAGE_TASK "/tmp", 01777},
        {STAGE_SCRATCH "/var-tmp", STAGE_TASK "/var/tmp", 01777},
    };
    int r = 0;

    if (mkdir(STAGE_SCRATCH_PROBE, 0) < 0)
        return error_errno(error, errno, "cannot write to scratch");
    for (size_t i = 0; i < ELEMENTSOF(places) && r >= 0; i++) {
        const char *source = places[i].source;
        bool is_users = !(places[i].mode & S_ISVTX);

        /* Then they are part of the overlay. */
        if (is_users && image_is_overlaid(spec))
            continue;
        if (mkdir(source, 0) < 0 || chmod(source, places[i].mode) < 0 ||
            (is_users && chown(source, user.uid, user.gid) < 0))
            return error_errno(error, errno, "cannot make %s", source);
        r = mounts_bind(source, places[i].target, 0, error);
    }
    return r;
}

static int add_devices(const Limits *limits, Error *error) {
    static const struct {
        const char *name;
        unsigned major, minor;
    } nodes[] = {{"null", 1, 3}, {"zero", 1, 5}, {"full", 1, 7}, {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
    static const char *const links[][2] = {{"ptmx", "pts/ptmx"},
                                           {"fd", "/proc/self/fd"},
                                           {"stdin", "/proc/self/fd/0"},
                                           {"stdout", "/proc/self/fd/1"},
                                           {"stderr", "/proc/self/fd/2"}};

    int r = mounts_new("tmpfs", STAGE_TASK "/dev", MS_NOSUID | MS_NOEXEC, "mode=755", error);
    if (r < 0)
        return r;

    AUTO_CLOSE int dev = open(STAGE_TASK "/dev", O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < ELEMENTSOF(nodes); i++)
        if (mknodat(dev, nodes[i].name, S_IFCHR | 0666, makedev(nodes[i].major, nodes[i].minor)) < 0)
            return error_errno(error, errno, "cannot make /dev/%s", nodes[i].name);
    for (size_t i = 0; i < ELEMENTSOF(links); i++)
        if (symlinkat(links[i][1], dev, links[i][0]) < 0)
            return error_errno(error, errno, "cannot make /dev/%s", links[i][0]);

    r = shared_memory_mount(STAGE_TASK "/dev/shm", limits, error);
    if (r < 0)
        return r;
    return mounts_new("devpts", STAGE_TASK "/dev/pts", MS_NOSUID | MS_NOEXEC,
                      "newinstance,ptmxmode=666,mode=600,max=" TERMINALS_MAX, error);
}

/* Of /sys, only what runtimes size themselves by. The rest would name the host's devices, other tasks' among them. */
static int add_sys(const char *cgroup, Error *error) {
    static const char *const paths[] = {"/sys/devices/system/cpu", "/sys/devices/system/node",
                                        "/sys/kernel/mm/transparent_hugepage"};

    int r = mounts_bind(cgroup, STAGE_TASK CGROUP_MOUNT, MS_RDONLY | MOUNT_INERT, error);
    for (size_t i = 0; i < ELEMENTSOF(paths) && r >= 0; i++) {
        char target[NAME_MAX];

        snprintf(target, sizeof(target), STAGE_TASK "%s", paths[i]);
        if (access(paths[i], F_OK) == 0)
            r = mounts_bind(paths[i], target, MS_RDONLY | MOUNT_INERT, error);
    }
    return r;
}

int root_build_task(const Message *spec, const char *cgroup, const Limits *limits, User user, Error *error) {
    int r;

    if ((r = mounts_new("tmpfs", STAGE_TASK, MS_NOSUID | MS_NODEV, "mode=755", error)) < 0 ||
        (!image_is_overlaid(spec) && (r = root_add_system(STAGE_TASK, NULL, error)) < 0) ||
        (r = add_scratch(spec, user, error)) < 0 || (r = add_devices(limits, error)) < 0)
        return r;
    return add_sys(cgroup, error);
}

int root_finish_task(const Message *spec, User user, Error *error) {
    AUTO(strv_freep) char **directories = NULL;

    if (!image_is_overlaid(spec))
        return 0;

    int r = image_is_on_host(spec) ? add_system_links(STAGE_TASK, &directories, error) : 0;
    return r < 0 ? r : overlay_build(spec, directories, user, error);
}

int root_open_view(const Message *spec, const char *view, Error *error) {
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};

    if (!image_is_overlaid(spec)) {
        int null = open("/dev/null", O_RDONLY | O_CLOEXEC);

        return null < 0 ? error_errno(error, errno, "cannot open /dev/null") : null;
    }

    AUTO_CLOSE int fd = open_tree(AT_FDCWD, view, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (fd < 0 || mount_setattr(fd, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0)
        return error_errno(error, errno, "cannot open %s", view);
    return TAKE_FD(fd);
}

int root_build_keeper(const char *shared, Error *error) {
    int r = mounts_new("tmpfs", STAGE_KEEPER, MS_NOSUID | MS_NODEV, "mode=755", error);

    if (r >= 0)
        r = root_add_system(STAGE_KEEPER, shared, error);
    /* The directory, not the socket, which is a new one after systemd-journald.socket restarts. */
    if (r >= 0)
        r = mounts_bind("/run/systemd/journal", STAGE_KEEPER "/run/systemd/journal", MS_RDONLY | MOUNT_INERT, error);
    if (r >= 0 && access("/etc/ld.so.cache", F_OK) == 0)
        r = mounts_bind("/etc/ld.so.cache", STAGE_KEEPER "/etc/ld.so.cache", MS_RDONLY | MOUNT_INERT, error);
#ifdef __SANITIZE_ADDRESS__
    if (r >= 0)
        r = mounts_new("proc", STAGE_KEEPER "/proc", MOUNT_INERT, "subset=pid", error);
#endif
    return r < 0 ? r : mounts_make_read_only(STAGE_KEEPER, error);
}

static int add_proc(Error *error) {
    /* What anyone may read there that tells of the host's secrets, devices, activity or other tasks. */
    static const char *const masked[] = {"acpi",        "asound", "bootconfig", "bus",       "cmdline",    "diskstats",
                                         "driver",      "fs",     "interrupts", "irq",       "kallsyms",   "kcore",
                                         "key-users",   "keys",   "mdstat",     "modules",   "partitions", "pressure",
                                         "sched_debug", "scsi",   "swaps",      "timer_list"};

    int r = mounts_new("proc", STAGE_TASK "/proc", MOUNT_INERT, NULL, error);
    for (size_t i = 0; i < ELEMENTSOF(masked) && r >= 0; i++) {
        char target[NAME_MAX];
        struct stat status;

        snprintf(target, sizeof(target), STAGE_TASK "/proc/%s", masked[i]);
        if (stat(target, &status) == 0)
            r = mounts_bind(S_ISDIR(status.st_mode) ? STAGE_EMPTY : STAGE_TASK "/dev/null", target,
                            MS_RDONLY | MS_NOSUID | MS_NOEXEC, error);
    }
    return r;
}

int root_enter_task(const Message *spec, const Limits *limits, Error *error) {
    const char *id = message_text(spec, FIELD_TASK);

    if (sethostname(id, strlen(id)) < 0 || setdomainname("(none)", strlen("(none)")) < 0)
        return error_errno(error, errno, "cannot set the host name");

    AUTO_CLOSE int sysctl = open(SHARED_MEMORY_SYSCTL, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = shared_memory_limit_segments(sysctl, limits, error);
    if (r < 0)
        return r;

    if ((r = add_proc(error)) < 0 || (r = mounts_make_read_only(STAGE_TASK "/dev", error)) < 0 ||
        (!message_flag(spec, FIELD_WRITABLE_ROOT) && (r = mounts_make_read_only(STAGE_TASK, error)) < 0))
        return r;
    return mounts_enter(STAGE_TASK, error);
}
