/* Walks what a task has written into an archive. Sockets are left out: they are of no use without their process. */

#include "snapshot/attributes.h"
#include "snapshot/side.h"
#include "tree/packer.h"

#define TO_LIST (S_IRUSR | S_IXUSR)

typedef struct Saver {
    Packer packer; /* first, for amend() */
    Walk walk;
    int current; /* the entry's descriptor, if it has one */
    int amend_error;
} Saver;

static void saver_done(Saver *saver) {
    packer_done(&saver->packer);
    walk_done(&saver->walk);
}

static void amend(Packer *packer, const struct stat *status) {
    Saver *saver = (Saver *) packer;

    archive_entry_set_mode(packer->entry, status->st_mode);
    saver->amend_error = saver->current < 0 ? 0 : attributes_read(saver->current, packer->entry);
}

static int add(Saver *saver, int directory, const char *name, int fd, const struct stat *status) {
    Packer *packer = &saver->packer;

    if (++packer->entries > TREE_ENTRIES_MAX)
        return error_set(packer->error, ERROR_LIMIT_EXCEEDED, "the task has more than %d files", TREE_ENTRIES_MAX);
    buffer_truncate(&packer->stored, 0);
    buffer_append(&packer->stored, buffer_data(&saver->walk.path), saver->walk.path.size);
    buffer_truncate(&packer->shown, 0);
    buffer_append_string(&packer->shown, "/");
    buffer_append(&packer->shown, buffer_data(&saver->walk.path), saver->walk.path.size);
    if (packer->stored.failed || saver->walk.path.failed)
        return error_oom(packer->error);
    if (saver->walk.depth >= TREE_DEPTH_MAX)
        return tree_error_too_deep(packer->error, buffer_data(&packer->shown));

    saver->current = fd;
    int r = S_ISREG(status->st_mode)   ? packer_add_file(packer, fd, status)
            : S_ISLNK(status->st_mode) ? packer_add_link(packer, directory, name, status)
                                       : packer_add_header(packer, status);
    return r >= 0 && saver->amend_error < 0 ? walk_error(&saver->walk, saver->amend_error, "read the attributes of")
                                            : r;
}

/* A rollback leaves such copies. Those of the files that were made for this task, such as /etc/passwd, must not go to a
 * fork. */
static bool is_copy_of_original(const Walk *walk, const View *parent, const char *name, const Entry *entry, int fd) {
    const struct stat *status = &entry->status;
    Entry original;

    if (entry_read(parent->base, name, &original) < 0 || original.status.st_mode != status->st_mode ||
        original.status.st_mtim.tv_sec != status->st_mtim.tv_sec ||
        original.status.st_mtim.tv_nsec != status->st_mtim.tv_nsec || status->st_nlink > 1 ||
        !(status->st_mode & S_IRUSR) || attributes_exist(fd))
        return false;

    Side before = side_of_entry(parent->base, name, &original), now = side_of_entry(parent->live.fd, name, entry);
    return sides_match(walk, &before, &now) > 0;
}

static int save_contents(Saver *saver, const View *view);

static int save_name(Saver *saver, const View *parent, const char *name) {
    AUTO(opened_close) Opened file = OPENED_NONE;
    AUTO(view_done) View view = VIEW_NONE;
    bool may_differ = view_may_differ(parent, name);
    Walk *walk = &saver->walk;
    Entry entry;

    if (!may_differ && !walk_leads_to_place(walk))
        return 0;
    int r = entry_read(parent->live.fd, name, &entry);
    if (r < 0)
        return walk_error(walk, r, "read");

    mode_t mode = entry.status.st_mode;
    if (S_ISDIR(mode)) {
        r = view_open(walk, parent, name, &entry, TO_LIST, &view);
        if (r < 0 || view.live.fd < 0)
            return r;
        if (view.ownership == OWNERSHIP_OWN)
            r = add(saver, -1, NULL, view.live.fd, &entry.status);
        return r < 0 ? r : save_contents(saver, &view);
    }

    if (!may_differ || entry.is_mount)
        return 0;
    if (S_ISREG(mode) && (r = opened_open(parent->live.fd, name, mode, S_IRUSR, &file)) < 0)
        return walk_error(walk, r, "read");
    if (S_ISREG(mode) && is_copy_of_original(walk, parent, name, &entry, file.fd))
        return 0;
    if (S_ISREG(mode) || S_ISLNK(mode) || S_ISFIFO(mode))
        return add(saver, parent->live.fd, name, file.fd, &entry.status);
    return parent->base < 0 ? 0 : add(saver, -1, NULL, -1, &(struct stat){.st_mode = S_IFCHR, .st_nlink = 1});
}

static int save_contents(Saver *saver, const View *view) {
    AUTO(names_done) Names names = {0};

    int r = view_list(&saver->walk, view, &names);
    for (size_t i = 0; i < names.count && r >= 0; i++) {
        size_t mark = walk_enter(&saver->walk, names.items[i]);

        r = save_name(saver, view, names.items[i]);
        walk_leave(&saver->walk, mark);
    }
    return r;
}

int snapshot_save(const Files *files, int out, Error *error) {
    AUTO(saver_done) Saver saver = {{.out = out, .amend = amend, .error = error}, {files, .error = error}};
    AUTO(view_done) View root = VIEW_NONE;

    return packer_open(&saver.packer)
               ?: view_open_root(&saver.walk, TO_LIST, &root)
               ?: save_contents(&saver, &root)
               ?: packer_close(&saver.packer);
}
