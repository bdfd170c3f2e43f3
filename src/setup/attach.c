/* Each attachment is built in a directory of its own on the stage, and then moved into the task's root by descriptor.
 * No link is followed on the way: those of an image would lead to the host, and those of the host may be any user's. */

#include "setup/attach.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/idmap.h"
#include "setup/mounts.h"
#include "setup/root.h"
#include "unit/volume.h"

#define CLONE_TREE (OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE)

/* What is made on the way is the user's, so that a place under /workspace leaves the rest of it writable. */
static int open_step(int parent, const char *name, bool is_directory, User user) {
    struct stat status;

    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISLNK(status.st_mode))
            return -ELOOP;
        if (S_ISDIR(status.st_mode) != is_directory)
            return is_directory ? -ENOTDIR : -EISDIR;
    } else if ((is_directory ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0)) < 0 ||
               fchownat(parent, name, user.uid, user.gid, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;

    int fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int place(int tree, const char *path, User user, Error *error) {
    char steps[ATTACHMENT_PATH_MAX], *rest = steps;
    struct stat status;

    AUTO_CLOSE int at = open(STAGE_TASK, O_PATH | O_CLOEXEC);
    if (at < 0 || fstat(tree, &status) < 0)
        return error_errno(error, errno, "cannot open the task's root");

    snprintf(steps, sizeof(steps), "%s", path + 1);
    while (rest) {
        const char *name = strsep(&rest, "/");
        int next = open_step(at, name, rest || S_ISDIR(status.st_mode), user);

        if (next == -ELOOP)
            return error_set(error, ERROR_FAILED, "\"%s\" in %s is a symbolic link in the task", name, path);
        if (next == -EROFS)
            return error_set(error, ERROR_FAILED, "%s does not exist, and lies in a read-only part of the task", path);
        if (next < 0)
            return error_errno(error, next, "cannot make %s", path);
        fd_close(at);
        at = next;
    }
    if (move_mount(tree, "", at, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(error, errno, "cannot mount on %s", path);
    return 0;
}

Name attach_volume_stage(const Attachment *volume) {
    return name_format("volume-%s", volume->source);
}

Name attach_host_path_stage(unsigned index) {
    return name_format("shown-%u", index);
}

/* Every task has another UID. The ID map shows the volume's files as this one's, whatever their number. */
int attach_place_volume(const Attachment *volume, User user, Error *error) {
    Name stage = attach_volume_stage(volume);

    AUTO_CLOSE int map = idmap_open(VOLUME_UID, user, error);
    if (map < 0)
        return map;

    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = (unsigned) map};
    AUTO_CLOSE int tree =
        open_tree(AT_FDCWD, name_format("%s/" VOLUME_DATA, stage.text).text, CLONE_TREE | AT_SYMLINK_NOFOLLOW);
    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &mapped, sizeof(mapped)) < 0)
        return error_errno(error, errno, "cannot show its files as the task's");
    return place(tree, volume->path, user, error);
}

/* Binds it to the stage first, where no user can swap a part of its path. */
static int stage_host_directory(int source, const char *stage, Error *error) {
    Name pinned = name_format("%s-host", stage);
    char absolute[PATH_MAX];

    AUTO_CLOSE int tree = open_tree(source, "", CLONE_TREE | AT_EMPTY_PATH);
    if (tree < 0 || mkdir(pinned.text, 0700) < 0 || !realpath(pinned.text, absolute) ||
        move_mount(tree, "", AT_FDCWD, absolute, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return error_errno(error, errno, "cannot bind it");
    return mounts_overlay_tree(absolute, stage, STAGE_EMPTY, error);
}

int attach_stage_host_path(const Attachment *shown, unsigned index, Error *error) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    Name stage = attach_host_path_stage(index);
    struct stat status;
    int r;

    AUTO_CLOSE int source = (int) syscall(SYS_openat2, AT_FDCWD, shown->source, &how, sizeof(how));
    if (source < 0 && errno == ENOENT && shown->optional)
        return 0;
    if (source < 0 && errno == ELOOP)
        return error_set(error, ERROR_FAILED, "it goes through a symbolic link; give the path that realpath prints");
    if (source < 0 || fstat(source, &status) < 0)
        return error_errno(error, errno, "cannot open it");

    if (S_ISDIR(status.st_mode))
        r = stage_host_directory(source, stage.text, error);
    else if (S_ISREG(status.st_mode))
        r = mounts_bind(name_format("/proc/self/fd/%d", source).text, stage.text, MS_RDONLY | MS_NOSUID | MS_NODEV,
                        error);
    else
        r = error_set(error, ERROR_FAILED, "it is neither a directory nor a regular file");
    return r < 0 ? r : 1;
}

int attach_place_host_path(const char *source, const Attachment *shown, User user, Error *error) {
    AUTO_CLOSE int tree = open_tree(AT_FDCWD, source, CLONE_TREE);

    return tree < 0 ? error_errno(error, errno, "cannot bind it") : place(tree, shown->path, user, error);
}

int attach_each(const Attaching *attaching, Error *error) {
    unsigned volumes = 0, shown = 0;

    FIELD_FOREACH (value, attaching->spec) {
        Attachment attachment = {0};
        int r = 0;

        if (value.field == FIELD_VOLUME)
            r = attachment_parse_volume(value.data, &attachment, error)
                    ?: attaching->on_volume(attaching, &attachment, volumes++, error);
        if (value.field == FIELD_READ_ONLY_PATH)
            r = attachment_parse_host_path(value.data, &attachment, error)
                    ?: attaching->on_host_path(attaching, &attachment, shown++, error);
        if (r < 0) {
            error_prefix(error, "%s%.400s",
                         value.field == FIELD_VOLUME ? "volume " : "ReadOnlyPaths=", attachment.source);
            return r;
        }
    }
    return 0;
}
