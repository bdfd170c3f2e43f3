#include "setup/overlay.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "setup/idmap.h"
#include "setup/layers.h"
#include "setup/mounts.h"
#include "setup/root.h"
#include "unit/image.h"
#include "wire/job.h"

#define STAGE_MERGED "merged"
/* An empty layer. STAGE_EMPTY is one already, of the overlay that lies below this one. */
#define STAGE_NOTHING "nothing"
/* userxattr lets the task's user read which directories are opaque, and rules out redirects and metacopy. */
#define OVERLAY_OPTIONS "userxattr,index=off"

typedef struct Overlay {
    User user;
    bool writable;
    char **layers; /* the highest first */
    char **parts;  /* the host's directories that get an overlay of their own, each after those above it */
    char **mounts; /* in STAGE_TASK */
} Overlay;

static void overlay_done(Overlay *overlay) {
    strv_free(overlay->layers);
    strv_free(overlay->parts);
    strv_free(overlay->mounts);
}

/* Opens an absolute path as seen from a root, through no link. */
static int open_within(const char *root, const char *path) {
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS};

    AUTO_CLOSE int directory = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = directory < 0 ? -1 : (int) syscall(SYS_openat2, directory, path, &how, sizeof(how));
    return fd < 0 ? -errno : fd;
}

/* Takes over the mount's descriptor, or the errno in its place. */
static int attach(int tree, const char *root, const char *path, Error *error) {
    AUTO_CLOSE int source = tree, target = tree < 0 ? tree : open_within(root, path);

    if (target < 0 || move_mount(source, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return error_errno(error, target < 0 ? target : errno, "cannot mount %s in the task's root", path);
    return 0;
}

/* Gives a directory of our own to the user, and lists the mounts in it, which stay as they are. */
static int hand_over(Overlay *overlay, const char *directory, Error *error) {
    FTS *walk = fts_open((char *[]){(char *) directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int r = walk ? 0 : -errno;

    for (FTSENT *entry; r >= 0 && (entry = fts_read(walk));) {
        struct statx status;

        if (entry->fts_info == FTS_DP)
            continue;
        if (statx(AT_FDCWD, entry->fts_path, AT_SYMLINK_NOFOLLOW, 0, &status) < 0)
            r = -errno;
        else if (entry->fts_level > 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
            (void) fts_set(walk, entry, FTS_SKIP);
            r = strv_append(&overlay->mounts, entry->fts_path + strlen(directory));
        } else
            r = lchown(entry->fts_path, overlay->user.uid, overlay->user.gid) < 0 ? -errno : 0;
    }
    if (walk)
        fts_close(walk);
    return r < 0 ? error_errno(error, r, "cannot give %s to the task's user", directory) : 0;
}

static int make_directory(const char *root, const char *path, Error *error) {
    char inside[PATH_MAX];

    snprintf(inside, sizeof(inside), "%s%s/-", root, path);
    int r = file_make_parents(AT_FDCWD, inside, 0755);
    return r < 0 ? error_errno(error, r, "cannot make %s", path) : 0;
}

static int add_parts(Overlay *overlay, const char *directory, Error *error) {
    AUTO(strv_freep) char **below = NULL;

    int r =
        strv_append(&overlay->parts, directory) < 0 ? error_oom(error) : mounts_list_below(directory, &below, error);
    STRV_FOREACH (rest, below) {
        char path[PATH_MAX], shown[PATH_MAX];
        struct stat status;

        snprintf(path, sizeof(path), "%s%s", directory, *rest);
        snprintf(shown, sizeof(shown), STAGE_TASK "%s", path);
        if (r < 0 || lstat(path, &status) < 0)
            continue;

        /* Its mount point is made by path, and only a volume can have put a link on the way. */
        AUTO_CLOSE int place = open_within(STAGE_TASK, path);
        if (place == -ELOOP)
            r = error_set(error, ERROR_FAILED, "a volume has a symbolic link on the way to the host's mount %.700s",
                          path);
        else if (S_ISDIR(status.st_mode))
            r = strv_append(&overlay->parts, path) < 0 ? error_oom(error) : 0;
        else if (S_ISREG(status.st_mode))
            r = mounts_bind(path, shown, MS_RDONLY | MS_NOSUID | MS_NODEV, error);
    }
    return r;
}

static void append_path(Buffer *options, const char *root, const char *path) {
    buffer_append_string(options, root);
    for (; *path; path++)
        buffer_printf(options, "%s%c", strchr(":,\\", *path) ? "\\" : "", *path);
}

/* The overlay for a path of the root, between two layers of ours: at `merged`, and without the changes at `base`. */
static int stack(const Overlay *overlay, const char *path, const char *top, const char *bottom, const char *merged,
                 const char *base, Error *error) {
    AUTO(buffer_done) Buffer options = {0};
    Name work = name_format(STAGE_SCRATCH "/work-%s", merged);

    buffer_printf(&options, OVERLAY_OPTIONS ",lowerdir=%s:", top);
    STRV_FOREACH (layer, overlay->layers) {
        AUTO_CLOSE int fd = open_within(*layer, path[0] ? path : "/");
        struct stat status;

        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISDIR(status.st_mode)) {
            append_path(&options, *layer, path);
            buffer_append_string(&options, ":");
        }
    }
    buffer_append_string(&options, bottom);

    size_t lower_size = options.size;
    append_path(&options, ",upperdir=" STAGE_UPPER, path);
    buffer_printf(&options, ",workdir=%s", work.text);
    if (options.failed || options.size >= (size_t) getpagesize())
        return error_set(error, ERROR_FAILED, "the image has too many layers for %s", path);
    if (mkdir(work.text, 0700) < 0)
        return error_errno(error, errno, "cannot write to scratch");

    int r = mounts_new("overlay", merged, MS_NOSUID | MS_NODEV, buffer_data(&options), error);
    if (r < 0)
        return r;
    buffer_truncate(&options, lower_size);
    return mounts_new("overlay", base, MS_RDONLY | MS_NOSUID | MS_NODEV, buffer_data(&options), error);
}

/* From the inside out, because overlayfs objects to an upper directory within one that is in use. */
static int stack_all(const Overlay *overlay, Error *error) {
    size_t count = overlay->parts ? strv_length(overlay->parts) : 0;
    int r = 0;

    AUTO_CLOSE int idmap = count > 0 ? idmap_open_host(overlay->user, error) : -1;
    if (count > 0 && idmap < 0)
        return idmap;
    for (size_t i = count; i-- > 0 && r >= 0;) {
        Name host = name_format("host%zu", i);

        r = layers_mount_host(overlay->parts[i], host.text, idmap, error);
        if (r >= 0)
            r = stack(overlay, overlay->parts[i], STAGE_NOTHING, host.text, name_format(STAGE_MERGED "%zu", i).text,
                      name_format(STAGE_BASE "%zu", i).text, error);
    }
    if (r >= 0)
        r = stack(overlay, "", STAGE_TASK, STAGE_BELOW, STAGE_MERGED, STAGE_BASE, error);

    for (size_t i = 0; i < count && r >= 0; i++) {
        Name merged = name_format(STAGE_MERGED "%zu", i);

        r = attach(open_within(name_format(STAGE_BASE "%zu", i).text, "/"), STAGE_BASE, overlay->parts[i], error);
        if (r >= 0 && !overlay->writable)
            r = mounts_make_read_only(merged.text, error);
        if (r >= 0)
            r = attach(open_within(merged.text, "/"), STAGE_MERGED, overlay->parts[i], error);
    }
    return r;
}

/* It stays writable when the root's own mount is made read-only, and shows what the image has there. */
static int keep_writable(const char *path, Error *error) {
    AUTO_CLOSE int directory = open_within(STAGE_MERGED, path);
    int tree = directory < 0 ? -1 : open_tree(directory, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);

    return attach(directory < 0 ? directory : tree < 0 ? -errno : tree, STAGE_MERGED, path, error);
}

static int prepare(Overlay *overlay, const Message *spec, char *const *directories, Error *error) {
    int r = 0;

    STRV_FOREACH (directory, directories)
        if (r >= 0)
            r = add_parts(overlay, *directory, error);
    STRV_FOREACH (part, overlay->parts)
        if (r >= 0 && (r = make_directory(STAGE_UPPER, *part, error)) >= 0)
            r = make_directory(STAGE_TASK, *part, error);

    if (r < 0 || (r = make_directory(STAGE_UPPER, "", error)) < 0 ||
        (r = make_directory(STAGE_NOTHING, "", error)) < 0 || (r = make_directory(STAGE_TASK, "/proc", error)) < 0 ||
        (r = make_directory(STAGE_BELOW, message_text(spec, FIELD_IMAGE_DIRECTORY) ?: "", error)) < 0 ||
        (r = hand_over(overlay, STAGE_UPPER, error)) < 0 || (r = hand_over(overlay, STAGE_BELOW, error)) < 0 ||
        (r = hand_over(overlay, STAGE_NOTHING, error)) < 0 || (r = hand_over(overlay, STAGE_TASK, error)) < 0)
        return r;
    if (!message_text(spec, FIELD_LAYER))
        return 0;

    AUTO_CLOSE int idmap = idmap_open(0, overlay->user, error);
    return idmap < 0 ? idmap : layers_mount(spec, idmap, &overlay->layers, error);
}

int overlay_build(const Message *spec, char *const *directories, User user, Error *error) {
    AUTO(overlay_done) Overlay overlay = {user, message_flag(spec, FIELD_WRITABLE_ROOT)};
    const char *places[] = {TASK_WORKSPACE, TASK_HOME, message_flag(spec, FIELD_AS_ROOT) ? TASK_ROOT_HOME : NULL, NULL};
    int r = 0;

    for (const char **place = places; *place && r >= 0; place++)
        r = make_directory(STAGE_TASK, *place, error);
    if (r < 0 || (r = prepare(&overlay, spec, directories, error)) < 0 || (r = stack_all(&overlay, error)) < 0)
        return r;

    for (const char **place = places; *place && r >= 0; place++)
        r = keep_writable(*place, error);
    STRV_FOREACH (path, overlay.mounts)
        if (r >= 0)
            r = attach(open_within(STAGE_TASK, *path), STAGE_MERGED, *path, error);
    if (r >= 0 && mount(STAGE_MERGED, STAGE_TASK, NULL, MS_MOVE, NULL) < 0)
        r = error_errno(error, errno, "cannot put the task's root in place");
    return r;
}
