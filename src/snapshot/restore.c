/* Puts a snapshot back in three steps: all that the task has written is removed; the archive is unpacked; and whatever
 * of the image is missing after that, unless it was missing in the snapshot, is copied back. In that order, the files
 * never need more room than they end up with. */

#include "snapshot/attributes.h"
#include "snapshot/index.h"
#include "snapshot/revert.h"
#include "tree/cursor.h"

typedef struct Restorer {
    Walk walk;
    Reader reader;
    Index gone; /* the names of the image that the snapshot is without */
    Cursor *cursor;
} Restorer;

static void restorer_done(Restorer *restorer) {
    cursor_free(restorer->cursor);
    index_done(&restorer->gone);
    reader_done(&restorer->reader);
    walk_done(&restorer->walk);
}

static int fail(const Restorer *restorer, int code) {
    return walk_error(&restorer->walk, code, "restore");
}

static struct timespec entry_modified(struct archive_entry *entry) {
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

static int make_file(Restorer *restorer, int parent, const char *name) {
    struct archive_entry *entry = restorer->reader.entry;

    AUTO_CLOSE int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail(restorer, errno);

    Target target = {fd};
    int r = reader_contents(&restorer->reader, target_write, &target);
    if (r < 0)
        return r;
    r = attributes_write(fd, entry)
            ?: target_finish(&target, (uint64_t) archive_entry_size(entry), archive_entry_perm(entry),
                             entry_modified(entry));
    return r < 0 ? fail(restorer, r) : 0;
}

static int make_hard_link(Restorer *restorer, int parent, const char *name) {
    AUTO(components_done) Components target = {0};

    int r = components_parse(&target, "/", archive_entry_hardlink(restorer->reader.entry), restorer->walk.error);
    if (r < 0)
        return r;
    if (target.count == 0 || target.count > TREE_DEPTH_MAX)
        return fail(restorer, EINVAL);

    AUTO(cursor_freep) Cursor *cursor = cursor_new(restorer->cursor->root);
    int from = cursor ? cursor_move(cursor, target.items, target.count - 1, false) : -ENOMEM;
    if (from < 0 || linkat(from, target.items[target.count - 1], parent, name, 0) < 0)
        return fail(restorer, from < 0 ? from : errno);
    return 0;
}

static int make_directory(Restorer *restorer, const Components *path) {
    struct archive_entry *entry = restorer->reader.entry;

    int fd = cursor_move(restorer->cursor, path->items, path->count, true);
    if (fd < 0)
        return fail(restorer, fd);
    cursor_describe(restorer->cursor, archive_entry_perm(entry), entry_modified(entry));
    int r = attributes_write(fd, entry);
    return r < 0 ? fail(restorer, r) : 0;
}

static int restore_entry(Restorer *restorer) {
    struct archive_entry *entry = restorer->reader.entry;
    mode_t mode = archive_entry_mode(entry);
    AUTO(components_done) Components path = {0};
    Walk *walk = &restorer->walk;
    Entry there;

    buffer_truncate(&walk->path, 0);
    buffer_append_string(&walk->path, archive_entry_pathname(entry));
    int r = components_parse(&path, "/", archive_entry_pathname(entry), walk->error);
    if (r < 0)
        return r;
    if (path.count == 0 || path.count > TREE_DEPTH_MAX)
        return fail(restorer, EINVAL);

    const char *name = path.items[path.count - 1];
    int parent = cursor_move(restorer->cursor, path.items, path.count - 1, false);
    if (parent < 0 || (r = entry_read(parent, name, &there)) < 0)
        return fail(restorer, parent < 0 ? parent : r);
    if (there.is_mount && mount_ownership(walk->files, parent, name) != OWNERSHIP_OWN)
        return fail(restorer, EBUSY);
    /* What is in the way is the image's. */
    if (there.status.st_mode != 0 && !(S_ISDIR(there.status.st_mode) && S_ISDIR(mode)) &&
        (r = purge(walk, parent, name)) < 0)
        return r;

    if (archive_entry_hardlink(entry))
        return make_hard_link(restorer, parent, name);
    if (S_ISDIR(mode))
        return make_directory(restorer, &path);
    if (S_ISREG(mode))
        return make_file(restorer, parent, name);
    if (S_ISCHR(mode))
        return index_reach(&restorer->gone, &path, &(Node *){NULL});
    r = make_special(parent, name, mode, archive_entry_symlink(entry) ?: "", entry_modified(entry));
    return r < 0 ? fail(restorer, r) : 0;
}

int snapshot_restore(const Files *files, const Layers *snapshot, Error *error) {
    AUTO(view_done) View root = VIEW_NONE;
    AUTO(restorer_done) Restorer restorer = {.walk = {files, .error = error}, .gone.error = error};
    int r;

    if (snapshot->count != 1)
        return error_set(error, ERROR_FAILED, "a snapshot is one archive");
    if ((r = reader_open(&restorer.reader, snapshot, 0, snapshot->items[0].size, LAYERS_READ_MAX, error)) < 0 ||
        (r = view_open_root(&restorer.walk, S_IRWXU, &root)) < 0 || (r = revert_remove(&restorer.walk, &root)) < 0)
        return r;

    restorer.cursor = cursor_new(root.live.fd);
    if (!restorer.cursor)
        return error_oom(error);
    while (r >= 0 && (r = reader_next(&restorer.reader)) > 0)
        r = restore_entry(&restorer);
    if (r < 0)
        return r;
    r = cursor_move(restorer.cursor, NULL, 0, false);
    if (r < 0)
        return fail(&restorer, r);

    buffer_truncate(&restorer.walk.path, 0);
    return root.base < 0 ? 0 : revert_refill(&restorer.walk, &root, &restorer.gone.root);
}
