#include "snapshot/view.h"

#include <linux/magic.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "wire/job.h"

#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

void walk_done(Walk *walk) {
    buffer_done(&walk->path);
}

size_t walk_enter(Walk *walk, const char *name) {
    size_t mark = walk->path.size;

    buffer_append(&walk->path, "/", mark > 0);
    buffer_append_string(&walk->path, name);
    walk->depth++;
    return mark;
}

void walk_leave(Walk *walk, size_t mark) {
    buffer_truncate(&walk->path, mark);
    walk->depth--;
}

int walk_error(const Walk *walk, int code, const char *verb) {
    AUTO(buffer_done) Buffer path = {0};

    buffer_printf(&path, "/%s", buffer_data(&walk->path));
    return tree_error(walk->error, code, verb, buffer_data(&path));
}

bool walk_leads_to_place(const Walk *walk) {
    static const char *const places[] = {TASK_WORKSPACE, (TASK_HOME), TASK_ROOT_HOME, "/tmp", "/var/tmp"};

    for (size_t i = 0; i < ELEMENTSOF(places) && walk->depth <= 2; i++) {
        const char *rest = startswith(places[i] + 1, buffer_data(&walk->path));

        if (rest && (*rest == '/' || !*rest))
            return true;
    }
    return false;
}

int entry_read(int directory, const char *name, Entry *ret) {
    struct statx found;

    *ret = (Entry){0};
    if (directory < 0 && directory != AT_FDCWD)
        return 0;
    if (statx(directory, name, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, &found) < 0)
        return errno == ENOENT ? 0 : -errno;

    ret->is_mount = found.stx_attributes & STATX_ATTR_MOUNT_ROOT;
    ret->status = (struct stat){
        .st_dev = makedev(found.stx_dev_major, found.stx_dev_minor),
        .st_ino = found.stx_ino,
        .st_mode = found.stx_mode,
        .st_nlink = found.stx_nlink,
        .st_size = (off_t) found.stx_size,
        .st_blocks = (blkcnt_t) found.stx_blocks,
        .st_mtim = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
    };
    return 0;
}

int opened_open(int directory, const char *name, mode_t mode, mode_t needed, Opened *ret) {
    /* If it is someone else's, it may be open to us all the same. */
    bool lifted = (mode & needed) != needed && fchmodat(directory, name, (mode & ALLPERMS) | needed, 0) == 0;

    int fd = openat(directory, name, READ_FLAGS);
    if (fd < 0) {
        int r = -errno;

        if (lifted)
            (void) !fchmodat(directory, name, mode & ALLPERMS, 0);
        return r;
    }
    *ret = (Opened){fd, mode & ALLPERMS, lifted};
    return 0;
}

void opened_close(Opened *opened) {
    if (opened->lifted)
        (void) fchmod(opened->fd, opened->mode);
    fd_close(opened->fd);
    *opened = OPENED_NONE;
}

Ownership mount_ownership(const Files *files, int directory, const char *name) {
    struct statfs system;
    struct stat status;

    AUTO_CLOSE int fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstatfs(fd, &system) < 0 || fstat(fd, &status) < 0)
        return OWNERSHIP_FOREIGN;
    if (system.f_flags & ST_RDONLY)
        return OWNERSHIP_FIXED;
    return S_ISDIR(status.st_mode) && (system.f_type == OVERLAYFS_SUPER_MAGIC || status.st_dev == files->scratch)
               ? OWNERSHIP_OWN
               : OWNERSHIP_FOREIGN;
}

static int open_directory(int parent, const char *name, int flags) {
    if (parent < 0)
        return parent;

    int fd = openat(parent, name, flags | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 ? fd : errno == ENOTDIR || errno == ELOOP ? -ENOENT : -errno;
}

int view_open_root(const Walk *walk, mode_t needed, View *view) {
    const Files *files = walk->files;
    Entry entry;

    int r = entry_read(AT_FDCWD, files->root, &entry);
    if (r >= 0)
        r = opened_open(AT_FDCWD, files->root, entry.status.st_mode, needed, &view->live);
    if (r < 0)
        return walk_error(walk, r, "open");
    view->status = entry.status;
    view->ownership = mount_ownership(files, AT_FDCWD, files->root);
    view->base = open_directory(files->base, ".", O_RDONLY);
    view->upper = open_directory(files->upper, ".", O_PATH);
    return 0;
}

int view_open(const Walk *walk, const View *parent, const char *name, const Entry *entry, mode_t needed, View *view) {
    if (walk->path.failed)
        return error_oom(walk->error);
    view->status = entry->status;
    view->ownership = entry->is_mount ? mount_ownership(walk->files, parent->live.fd, name) : parent->ownership;
    if (entry->is_mount && view->ownership != OWNERSHIP_OWN)
        return 0;

    if (S_ISDIR(entry->status.st_mode)) {
        int r = opened_open(parent->live.fd, name, entry->status.st_mode, needed, &view->live);

        /* Of a read-only root, such as /root, whose owner is not the task. */
        if (r < 0 && !(r == -EACCES && view->ownership == OWNERSHIP_FIXED))
            return walk_error(walk, r, "open");
    }
    /* Scratch covers whatever the image has there. */
    if (entry->is_mount && entry->status.st_dev == walk->files->scratch)
        return 0;
    view->base = open_directory(parent->base, name, O_RDONLY);
    view->upper = open_directory(parent->upper, name, O_PATH);
    return 0;
}

void view_done(View *view) {
    opened_close(&view->live);
    view->base = fd_close(view->base);
    view->upper = fd_close(view->upper);
}

bool view_may_differ(const View *view, const char *name) {
    struct stat status;

    if (view->ownership != OWNERSHIP_OWN)
        return false;
    if (view->base < 0 || view->live.fd < 0)
        return true;
    if (view->upper < 0)
        return view->upper != -ENOENT;
    if (fstatat(view->upper, name, &status, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
        return true;
    /* A directory that was removed and made again hides the image's names without a mark for each. */
    return fstatat(view->live.fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0;
}

void names_done(Names *names) {
    buffer_done(&names->text);
    free(names->items);
}

void names_add(Names *names, const char *name) {
    buffer_append(&names->text, name, strlen(name) + 1);
    names->count++;
}

int names_add_directory(Names *names, int directory) {
    AUTO(closedirp) DIR *listing = NULL;
    const char *name;

    if (directory < 0)
        return 0;
    int r = tree_list(open_directory(directory, ".", O_RDONLY), &listing);
    while (r >= 0 && (r = tree_list_next(listing, &name)) > 0)
        names_add(names, name);
    return r;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *) a, *(const char *const *) b);
}

int names_sort(Names *names) {
    const char *name = buffer_data(&names->text);
    size_t kept = 0;

    names->items = calloc(names->count + 1, sizeof(char *));
    if (!names->items || names->text.failed)
        return -ENOMEM;
    for (size_t i = 0; i < names->count; i++, name += strlen(name) + 1)
        names->items[i] = name;
    qsort(names->items, names->count, sizeof(char *), compare_names);

    for (size_t i = 0; i < names->count; i++)
        if (kept == 0 || !streq(names->items[kept - 1], names->items[i]))
            names->items[kept++] = names->items[i];
    names->count = kept;
    return 0;
}

int view_list(const Walk *walk, const View *view, Names *names) {
    int r = names_add_directory(names, view->live.fd) ?: names_add_directory(names, view->base) ?: names_sort(names);

    return r < 0 ? walk_error(walk, r, "list") : 0;
}
