/* An overlay's upper directory as a layer of an OCI image. */

#include <sys/xattr.h>

#include "tree/packer.h"

#define WHITEOUT ".wh."

static int fail(Packer *packer, int code) {
    return tree_error(packer->error, code, "read", buffer_data(&packer->shown));
}

static void set_path(Packer *packer, size_t parent, const char *prefix, const char *name) {
    buffer_truncate(&packer->shown, parent);
    buffer_truncate(&packer->stored, 0);
    buffer_printf(&packer->stored, ".%s/%s%s", buffer_data(&packer->shown), prefix, name);
    buffer_printf(&packer->shown, "/%s", name);
}

static int add_marker(Packer *packer, size_t parent, const char *name) {
    set_path(packer, parent, WHITEOUT, name);
    return packer_add_header(packer, &(struct stat){.st_mode = S_IFREG, .st_nlink = 1});
}

static bool is_excluded(const Packer *packer, bool is_directory) {
    for (const char *const *glob = packer->excludes; *glob; glob++)
        if (tree_glob_matches(*glob, buffer_data(&packer->shown) + 1, is_directory))
            return true;
    return false;
}

static int add_contents(Packer *packer, int fd, unsigned depth);

static int add_entry(Packer *packer, int parent, const char *name, size_t parent_size, unsigned depth) {
    struct stat status;

    set_path(packer, parent_size, "", name);
    if (packer->stored.failed || packer->shown.failed)
        return error_oom(packer->error);
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : fail(packer, errno);
    if (is_excluded(packer, S_ISDIR(status.st_mode)))
        return 0;
    if (startswith(name, WHITEOUT))
        return error_set(packer->error, ERROR_INVALID_ARGUMENT, "%.700s has a name that means a removal in an image",
                         buffer_data(&packer->shown));

    if (S_ISLNK(status.st_mode))
        return packer_add_link(packer, parent, name, &status);
    /* A socket or a FIFO is left out, and so is whatever it replaced. */
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return add_marker(packer, parent_size, name);

    AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOENT ? 0 : fail(packer, errno);
    if (!S_ISDIR(status.st_mode))
        return S_ISREG(status.st_mode) ? packer_add_file(packer, fd, &status) : 0;
    return packer_add_header(packer, &status) ?: add_contents(packer, TAKE_FD(fd), depth + 1);
}

/* Takes over the descriptor. */
static int add_contents(Packer *packer, int fd, unsigned depth) {
    AUTO(closedirp) DIR *directory = NULL;
    size_t size = packer->shown.size;
    const char *name;
    char opaque = 0;

    int r = tree_list(fd, &directory);
    if (r < 0)
        return fail(packer, r);
    if (depth >= TREE_DEPTH_MAX)
        return tree_error_too_deep(packer->error, buffer_data(&packer->shown));
    if (fgetxattr(fd, "user.overlay.opaque", &opaque, 1) == 1 && opaque == 'y')
        r = add_marker(packer, size, WHITEOUT ".opq");

    while (r >= 0) {
        r = tree_list_next(directory, &name);
        if (r <= 0)
            return r < 0 ? fail(packer, r) : 0;
        r = add_entry(packer, fd, name, size, depth);
    }
    return r;
}

int tree_pack_layer(int out, int upper, const char *const *excludes, Error *error) {
    AUTO(packer_done) Packer packer = {.out = out, .excludes = excludes, .error = error};

    int r = packer_open(&packer);
    if (r < 0)
        return r;

    int fd = openat(upper, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return add_contents(&packer, fd < 0 ? -errno : fd, 0) ?: packer_close(&packer);
}
