#include "machine/catalog.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "erofs/node.h"

typedef struct Catalog {
    Erofs *erofs;
    Node *root;
    Buffer entries, paths;
    Buffer path; /* of what is being added */
    uint64_t block, names;
} Catalog;

static void catalog_done(Catalog *catalog) {
    erofs_free(catalog->erofs);
    node_free(catalog->root);
    buffer_done(&catalog->entries);
    buffer_done(&catalog->paths);
    buffer_done(&catalog->path);
}

static int add(Catalog *catalog, Node *parent, int directory, const char *name, unsigned depth);

static int add_file(Catalog *catalog, Inode *inode, const struct stat *status) {
    CatalogEntry entry = {(uint32_t) catalog->block, (uint32_t) catalog->paths.size, (uint64_t) status->st_size,
                          (uint64_t) status->st_mtim.tv_sec * 1000000000 + (uint64_t) status->st_mtim.tv_nsec};

    if (entry.size == 0)
        return erofs_add(catalog->erofs, inode, "", 0);
    catalog->block += howmany(entry.size, EROFS_BLOCK);
    if (catalog->block >= UINT32_MAX || catalog->paths.size >= UINT32_MAX)
        return -EFBIG;
    buffer_append(&catalog->entries, &entry, sizeof(entry));
    buffer_append(&catalog->paths, buffer_data(&catalog->path), catalog->path.size + 1);
    return erofs_add_elsewhere(catalog->erofs, inode, entry.size, entry.block);
}

static int add_link(Catalog *catalog, Inode *inode, int directory, const char *name) {
    char target[PATH_MAX];

    ssize_t size = readlinkat(directory, name, target, sizeof(target));
    return size < 0 ? -errno : erofs_add(catalog->erofs, inode, target, (size_t) size);
}

static int add_children(Catalog *catalog, Node *node, int parent, unsigned depth) {
    int r = 0;

    if (depth >= CATALOG_DEPTH_MAX)
        return -ELOOP;
    AUTO_CLOSE int fd = openat(parent, node->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *directory = fd < 0 ? NULL : fdopendir(fd);
    if (!directory)
        return errno == EACCES || errno == ENOENT ? 0 : -errno;
    (void) TAKE_FD(fd);

    for (const struct dirent *entry; r >= 0 && (errno = 0, entry = readdir(directory));)
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
            r = add(catalog, node, dirfd(directory), entry->d_name, depth + 1);
    r = r < 0 ? r : -errno;
    closedir(directory);
    return r;
}

/* After a failure, the path stays that of its cause. */
static int add(Catalog *catalog, Node *parent, int directory, const char *name, unsigned depth) {
    size_t length = catalog->path.size;
    struct stat status;

    buffer_printf(&catalog->path, "%s%s", length > 0 ? "/" : "", name);
    int r = fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT) < 0 ? -errno : 0;
    if (r < 0 && r != -ENOENT && r != -EACCES)
        return r;
    if (++catalog->names > CATALOG_NAMES_MAX)
        return -E2BIG;

    mode_t mode = r < 0 ? 0 : status.st_mode & ~(mode_t) (S_ISUID | S_ISGID);
    if (S_ISDIR(mode) || S_ISLNK(mode) || (S_ISREG(mode) && (mode & S_IROTH))) {
        uint64_t modified = (uint64_t) status.st_mtim.tv_sec * USEC_PER_SEC + (uint64_t) status.st_mtim.tv_nsec / 1000;
        Node *node = node_put(parent, name, inode_new(mode, modified));

        r = !node                                  ? -ENOMEM
            : S_ISREG(mode)                        ? add_file(catalog, node->inode, &status)
            : S_ISLNK(mode)                        ? add_link(catalog, node->inode, directory, name)
            : (mode & S_IROTH) && (mode & S_IXOTH) ? add_children(catalog, node, directory, depth)
                                                   : 0;
        if (r < 0)
            return r;
    }
    buffer_truncate(&catalog->path, length);
    return 0;
}

static int finish(Catalog *catalog, int fd) {
    int r = node_write(catalog->erofs, catalog->root, catalog->root->inode, true) ?: erofs_finish(catalog->erofs);
    if (r < 0)
        return r;

    CatalogEnd end = {CATALOG_MAGIC, erofs_size(catalog->erofs), catalog->entries.size / sizeof(CatalogEntry),
                      catalog->paths.size};
    buffer_append(&catalog->paths, &end, sizeof(end));
    if (catalog->entries.failed || catalog->paths.failed || catalog->path.failed)
        return -ENOMEM;
    if (lseek(fd, 0, SEEK_END) < 0)
        return -errno;
    return fd_write_all(fd, buffer_data(&catalog->entries), catalog->entries.size)
               ?: fd_write_all(fd, buffer_data(&catalog->paths), catalog->paths.size);
}

int catalog_write(int fd, int directory, char *const *names, char *const *empty, Error *error) {
    AUTO(catalog_done)
    Catalog catalog = {erofs_new(fd, (uint64_t) CATALOG_FIRST_BLOCK * EROFS_BLOCK), calloc(1, sizeof(Node)),
                       .block = CATALOG_FIRST_BLOCK};
    int r = 0;

    if (!catalog.erofs || !catalog.root || !(catalog.root->inode = inode_new(S_IFDIR | 0755, 0)))
        return error_oom(error);
    STRV_FOREACH (name, empty)
        if (!node_put(catalog.root, *name, inode_new(S_IFDIR | 0755, 0)))
            return error_oom(error);
    STRV_FOREACH (name, names)
        if (r >= 0)
            r = add(&catalog, catalog.root, directory, *name, 0);

    if (r == -E2BIG || r == -EFBIG || r == -ELOOP)
        return error_set(
            error, ERROR_FAILED,
            "a microVM can be shown at most %d files, %d directories deep and 15T in all, and %.500s is past that",
            CATALOG_NAMES_MAX, CATALOG_DEPTH_MAX, buffer_data(&catalog.path));
    if (r < 0)
        return error_errno(error, r, "cannot list %.500s", buffer_data(&catalog.path));
    r = finish(&catalog, fd);
    return r < 0 ? error_errno(error, r, "cannot write a catalog") : 0;
}
