#include "snapshot/revert.h"

#include "snapshot/attributes.h"

#define ONLY_MODIFIED(time) ((struct timespec[]){{.tv_nsec = UTIME_OMIT}, time})

int target_write(void *userdata, uint64_t offset, const void *data, size_t size) {
    Target *target = userdata;

    if (offset != target->end && lseek(target->fd, (off_t) offset, SEEK_SET) < 0)
        return -errno;
    target->end = offset + size;
    return fd_write_all(target->fd, data, size);
}

int target_finish(const Target *target, uint64_t size, mode_t mode, struct timespec modified) {
    if ((target->end < size && ftruncate(target->fd, (off_t) size) < 0) || fchmod(target->fd, mode & ALLPERMS) < 0 ||
        futimens(target->fd, ONLY_MODIFIED(modified)) < 0)
        return -errno;
    return 0;
}

int make_special(int parent, const char *name, mode_t mode, const char *target, struct timespec modified) {
    if (S_ISLNK(mode) ? symlinkat(target, parent, name) < 0
                      : mkfifoat(parent, name, 0) < 0 || fchmodat(parent, name, mode & ALLPERMS, 0) < 0)
        return -errno;
    return utimensat(parent, name, ONLY_MODIFIED(modified), AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static int remove_name(Walk *walk, const View *parent, const char *name) {
    AUTO(view_done) View view = VIEW_NONE;
    bool may_differ = view_may_differ(parent, name), leads = walk_leads_to_place(walk);
    Entry entry, original = {0};

    if (!may_differ && !leads)
        return 0;
    int r = entry_read(parent->live.fd, name, &entry) ?: entry_read(parent->base, name, &original);
    if (r < 0)
        return walk_error(walk, r, "read");

    if (!S_ISDIR(entry.status.st_mode) || !(entry.is_mount || leads || S_ISDIR(original.status.st_mode)))
        return may_differ ? purge(walk, parent->live.fd, name) : 0;
    r = view_open(walk, parent, name, &entry, S_IRWXU, &view);
    return r < 0 || view.live.fd < 0 ? r : revert_remove(walk, &view);
}

int revert_remove(Walk *walk, View *view) {
    AUTO(names_done) Names names = {0};
    struct stat original;

    int r = names_add_directory(&names, view->live.fd) ?: names_sort(&names);
    if (r < 0)
        return walk_error(walk, r, "list");
    for (size_t i = 0; i < names.count && r >= 0; i++) {
        size_t mark = walk_enter(walk, names.items[i]);

        r = remove_name(walk, view, names.items[i]);
        walk_leave(walk, mark);
    }
    if (r < 0 || view->ownership != OWNERSHIP_OWN)
        return r;

    attributes_clear(view->live.fd);
    if (view->base >= 0 && view->upper >= 0 && fstat(view->base, &original) == 0) {
        (void) futimens(view->live.fd, ONLY_MODIFIED(original.st_mtim));
        view->live.mode = original.st_mode & ALLPERMS;
        view->live.lifted = true;
    }
    return 0;
}

static int copy_back(const View *parent, const char *name, const struct stat *original) {
    char link[PATH_MAX] = "";

    if (S_ISDIR(original->st_mode))
        return mkdirat(parent->live.fd, name, 0) < 0 ||
                       fchmodat(parent->live.fd, name, original->st_mode & ALLPERMS, 0) < 0 ||
                       utimensat(parent->live.fd, name, ONLY_MODIFIED(original->st_mtim), 0) < 0
                   ? -errno
                   : 0;
    if (S_ISLNK(original->st_mode) && readlinkat(parent->base, name, link, sizeof(link) - 1) < 0)
        return -errno;
    if (S_ISLNK(original->st_mode) || S_ISFIFO(original->st_mode))
        return make_special(parent->live.fd, name, original->st_mode, link, original->st_mtim);
    if (!S_ISREG(original->st_mode))
        return 0;

    AUTO_CLOSE int from = openat(parent->base, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int to = from < 0 ? -1 : openat(parent->live.fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0)
        return -errno;
    Target target = {to};
    return file_contents(from, (uint64_t) original->st_size, target_write, &target)
               ?: target_finish(&target, (uint64_t) original->st_size, original->st_mode, original->st_mtim);
}

static int refill_name(Walk *walk, const View *parent, const char *name, const Node *gone, bool *changed) {
    AUTO(view_done) View view = VIEW_NONE;
    Entry entry, original = {0};

    if ((gone && gone->mode == 0) || (!view_may_differ(parent, name) && !walk_leads_to_place(walk)))
        return 0;
    int r = entry_read(parent->live.fd, name, &entry) ?: entry_read(parent->base, name, &original);
    if (r >= 0 && entry.status.st_mode == 0 && parent->ownership == OWNERSHIP_OWN) {
        *changed = true;
        r = copy_back(parent, name, &original.status) ?: entry_read(parent->live.fd, name, &entry);
    }
    if (r < 0)
        return walk_error(walk, r, "restore");
    if (!S_ISDIR(entry.status.st_mode) || !S_ISDIR(original.status.st_mode))
        return 0;
    r = view_open(walk, parent, name, &entry, S_IRWXU, &view);
    return r < 0 || view.live.fd < 0 ? r : revert_refill(walk, &view, gone);
}

int revert_refill(Walk *walk, const View *view, const Node *gone) {
    AUTO(names_done) Names names = {0};
    bool changed = false;

    int r = names_add_directory(&names, view->base) ?: names_sort(&names);
    if (r < 0)
        return walk_error(walk, r, "list the image's");
    /* A task can remove files of the image that it cannot read. Those stay away, and must not keep the others away. */
    for (size_t i = 0; i < names.count && (r >= 0 || r == -EACCES); i++) {
        size_t mark = walk_enter(walk, names.items[i]);

        r = refill_name(walk, view, names.items[i], node_child(gone, names.items[i]), &changed) ?: r;
        walk_leave(walk, mark);
    }
    if (changed)
        (void) futimens(view->live.fd, ONLY_MODIFIED(view->status.st_mtim));
    return r;
}
