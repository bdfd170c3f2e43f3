#include "setup/mounts.h"

#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"

static int make_target(const char *target, bool directory, Error *error) {
    if (access(target, F_OK) == 0)
        return 0;

    int r = file_make_parents(AT_FDCWD, target, 0755);
    if (r >= 0 && (directory ? mkdir(target, 0755) : mknod(target, S_IFREG | 0644, 0)) < 0)
        r = -errno;
    return r < 0 ? error_errno(error, r, "cannot make %s", target) : 0;
}

int mounts_new(const char *type, const char *target, unsigned long flags, const char *options, Error *error) {
    int r = make_target(target, true, error);

    if (r >= 0 && mount(type, target, type, flags, options) < 0)
        r = error_errno(error, errno, "cannot mount %s on %s", type, target);
    return r;
}

int mounts_bind(const char *source, const char *target, unsigned long flags, Error *error) {
    struct stat status;

    if (stat(source, &status) < 0)
        return error_errno(error, errno, "cannot find %s", source);

    int r = make_target(target, S_ISDIR(status.st_mode), error);
    if (r >= 0 && (mount(source, target, NULL, MS_BIND, NULL) < 0 ||
                   (flags && mount(NULL, target, NULL, MS_BIND | MS_REMOUNT | flags, NULL) < 0)))
        r = error_errno(error, errno, "cannot bind %s to %s", source, target);
    return r;
}

int mounts_overlay(const char *source, const char *target, const char *below, Error *error) {
    AUTO(buffer_done) Buffer options = {0};

    buffer_append_string(&options, "lowerdir=");
    for (const char *c = source; *c; c++)
        buffer_printf(&options, "%s%c", strchr(":,\\", *c) ? "\\" : "", *c);
    /* Without an upper directory, overlayfs wants two lower ones. */
    buffer_printf(&options, ":%s", below);
    if (options.failed)
        return error_oom(error);
    return mounts_new("overlay", target, MS_RDONLY | MS_NOSUID | MS_NODEV, buffer_data(&options), error);
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(*(char *const *) a, *(char *const *) b);
}

int mounts_list_below(const char *directory, char ***ret, Error *error) {
    int r = 0;

    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return error_errno(error, errno, "cannot read /proc/self/mounts");
    for (const struct mntent *entry; r >= 0 && (entry = getmntent(table));) {
        const char *rest = startswith(entry->mnt_dir, directory);

        if (rest && rest[0] == '/' && !strv_contains(*ret, rest) && strv_append(ret, rest) < 0)
            r = error_oom(error);
    }
    endmntent(table);
    if (*ret)
        qsort(*ret, strv_length(*ret), sizeof(char *), compare_paths);
    return r;
}

int mounts_overlay_tree(const char *source, const char *target, const char *empty, Error *error) {
    AUTO(strv_freep) char **below = NULL;

    int r = mounts_list_below(source, &below, error);
    if (r >= 0)
        r = mounts_overlay(source, target, empty, error);

    STRV_FOREACH (rest, below) {
        char from[PATH_MAX], to[PATH_MAX];
        struct stat status;

        snprintf(from, sizeof(from), "%s%s", source, *rest);
        snprintf(to, sizeof(to), "%s%s", target, *rest);
        /* A mount that another has since covered is not there to show. */
        if (r < 0 || lstat(from, &status) < 0)
            continue;
        if (S_ISDIR(status.st_mode))
            r = mounts_overlay(from, to, empty, error);
        else if (S_ISREG(status.st_mode))
            r = mounts_bind(from, to, MS_RDONLY | MS_NOSUID | MS_NODEV, error);
    }
    return r;
}

int mounts_make_read_only(const char *target, Error *error) {
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};

    if (mount_setattr(AT_FDCWD, target, 0, &attributes, sizeof(attributes)) < 0)
        return error_errno(error, errno, "cannot make %s read-only", target);
    return 0;
}

int mounts_enter(const char *root, Error *error) {
    /* This stacks the old root on the new one, from where it can be taken off. */
    if (chdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(error, errno, "cannot enter the root %s", root);
    return 0;
}

int mounts_open_confined(const char *path, Error *error) {
    int fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return fd < 0 ? error_errno(error, errno, "cannot open %s", path) : fd;
}
