#include "setup/layers.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "setup/loop.h"
#include "setup/mounts.h"
#include "setup/root.h"
#include "unit/image.h"

/* On a layer's file: the loop device that it had last. It is a hint, and is checked. */
#define LOOP_HINT "trusted.cordon.loop"

static bool find_loop(int file, Device *ret) {
    struct loop_info64 info;
    struct stat status;

    if (fstat(file, &status) < 0 || fgetxattr(file, LOOP_HINT, ret->path, sizeof(ret->path) - 1) < 0 ||
        !startswith(ret->path, "/dev/loop"))
        return false;

    /* Once it is open, it cannot clear itself. */
    ret->fd = open(ret->path, O_RDONLY | O_CLOEXEC);
    if (ret->fd >= 0 && ioctl(ret->fd, LOOP_GET_STATUS64, &info) >= 0 && info.lo_inode == status.st_ino &&
        info.lo_device == status.st_dev && info.lo_offset == 0 && (info.lo_flags & LO_FLAGS_READ_ONLY))
        return true;
    device_done(ret);
    return false;
}

/* Tasks that mount the same device share one file system, and so its page cache. */
static int share_loop(const char *hash, Device *ret, Error *error) {
    Name path = image_layer_path(hash);
    struct stat status;

    AUTO_CLOSE int file = open(path.text, O_RDONLY | O_CLOEXEC);
    if (file < 0 || flock(file, LOCK_EX) < 0)
        return error_errno(error, errno, "cannot open the image's layer %s", path.text);

    /* In a microVM's guest, it is a device already. */
    int r = 0;
    if (fstat(file, &status) == 0 && S_ISBLK(status.st_mode))
        r = readlink(path.text, ret->path, sizeof(ret->path) - 1) < 0
                ? error_errno(error, errno, "cannot find %s", path.text)
                : 0;
    else if (!find_loop(file, ret) && (r = loop_attach(file, ret, error)) >= 0)
        (void) fsetxattr(file, LOOP_HINT, ret->path, strlen(ret->path), 0);
    /* The device holds this description of the file, so closing would not unlock it. */
    (void) flock(file, LOCK_UN);
    return r;
}

static int attach_mapped(int tree, int idmap, const char *target) {
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
        .userns_fd = (unsigned) idmap,
    };

    if (tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof(attributes)) < 0 ||
        mkdir(target, 0755) < 0 || move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return -errno;
    return 0;
}

static int mount_layer(const char *hash, int idmap, const char *target, Error *error) {
    AUTO(device_done) Device loop = DEVICE_NONE;

    int r = share_loop(hash, &loop, error);
    if (r < 0)
        return r;

    AUTO_CLOSE int context = fsopen("erofs", FSOPEN_CLOEXEC);
    if (context < 0)
        return error_errno(error, errno, "images need the kernel's erofs file system");
    if (fsconfig(context, FSCONFIG_SET_STRING, "source", loop.path, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_FLAG, "ro", NULL, 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return error_errno(error, errno, "cannot read the image's layer %s", image_layer_path(hash).text);

    AUTO_CLOSE int tree = fsmount(context, FSMOUNT_CLOEXEC, 0);
    r = attach_mapped(tree, idmap, target);
    return r < 0 ? error_errno(error, r, "cannot mount the image's layer %s", hash) : 0;
}

int layers_mount(const Message *spec, int idmap, char ***ret, Error *error) {
    AUTO_FREE const char **hashes = message_texts(spec, FIELD_LAYER);
    if (!hashes)
        return error_oom(error);

    for (size_t i = strv_length((char *const *) hashes); i-- > 0;) {
        /* Short, since the options of a mount have to fit in a page. */
        Name target = name_format("l%zu", i);

        /* overlayfs takes no directory twice, and the higher of two equal layers does all that the lower would. */
        if (strv_contains((char *const *) hashes + i + 1, hashes[i]))
            continue;
        int r = mount_layer(hashes[i], idmap, target.text, error);
        if (r < 0)
            return r;
        if (strv_append(ret, target.text) < 0)
            return error_oom(error);
    }
    return 0;
}

/* An overlay reads its layers with the rights of whoever mounted it. Without root's power over files, and with root's
 * own files mapped away, those are anyone's rights. */
static int overlay_as_anyone(const char *source, const char *target, Error *error) {
    cap_t all = cap_get_proc(), few = all ? cap_dup(all) : NULL;

    int r = !few || cap_clear_flag(few, CAP_EFFECTIVE) < 0 ||
                    cap_set_flag(few, CAP_EFFECTIVE, 1, &(cap_value_t){CAP_SYS_ADMIN}, CAP_SET) < 0 ||
                    cap_set_proc(few) < 0
                ? error_errno(error, errno, "cannot lower capabilities")
                : mounts_overlay(source, target, STAGE_EMPTY, error);
    if (all && cap_set_proc(all) < 0)
        r = error_errno(error, errno, "cannot raise capabilities");
    cap_free(all);
    cap_free(few);
    return r;
}

int layers_mount_host(const char *source, const char *target, int idmap, Error *error) {
    Name mapped = name_format("%s-mapped", target);

    AUTO_CLOSE int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    int r = attach_mapped(tree, idmap, mapped.text);
    if (r < 0)
        return error_errno(
            error, r, "WritableRoot= and AsRoot= on the host's files need idmapped mounts, and %s takes none", source);
    return overlay_as_anyone(mapped.text, target, error);
}
