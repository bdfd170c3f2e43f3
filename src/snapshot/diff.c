/* Walks what a task has beside what it had. Contents are compared and times are not, and no file in the tree has any
 * say in what is looked at. Whatever cannot be compared is reported as such. */

#include "snapshot/patch.h"
#include "snapshot/side.h"
#include "wire/job.h"

#define TO_LIST (S_IRUSR | S_IXUSR)

typedef struct Differ {
    Walk walk;
    Index index;
    Components wanted;
    size_t shown_from; /* in the walk's path */
    bool found;        /* the wanted path is or was there */
    bool as_list;
    Patch patch;
    uint64_t changes, contents;
} Differ;

static void differ_done(Differ *differ) {
    patch_done(&differ->patch);
    components_done(&differ->wanted);
    index_done(&differ->index);
    walk_done(&differ->walk);
}

static void version_done(Version *version) {
    buffer_done(&version->contents);
}

static int load(Differ *differ, const Side *side, bool with_contents, Version *version) {
    if (!S_ISREG(side->mode) && !S_ISLNK(side->mode))
        return 0;
    version->mode = side->mode;
    if (!with_contents)
        return 0;
    differ->contents += side->size;
    if (differ->contents > DIFF_CONTENTS_MAX)
        return error_set(differ->walk.error, ERROR_LIMIT_EXCEEDED,
                         "the changed files hold more than 512M, which is the limit for a patch; ask for a list, or "
                         "for a narrower path");
    return side_load(&differ->walk, side, &version->contents);
}

static int add_to_patch(Differ *differ, const Change *change, const Side *old, const Side *new) {
    AUTO(version_done) Version before = {0}, after = {0};

    int r = load(differ, old, change->kind != CHANGE_MODE, &before)
                ?: load(differ, new, change->kind != CHANGE_MODE, &after);
    if (r < 0)
        return r;
    if (change->kind == CHANGE_TYPE)
        patch_add(&differ->patch, change->path, &before, &(Version){0});
    patch_add(&differ->patch, change->path, change->kind == CHANGE_TYPE ? &(Version){0} : &before, &after);
    return 0;
}

static int report(Differ *differ, ChangeKind kind, Omission omission, const Side *old, const Side *new) {
    const Buffer *path = &differ->walk.path;
    Change change = {kind,      old->mode,
                     new->mode, new->mode ? new->size : old->size,
                     omission,  differ->shown_from < path->size ? buffer_data(path) + differ->shown_from : "."};
    int r = 0;

    if (path->failed)
        return error_oom(differ->walk.error);
    if (++differ->changes > DIFF_ENTRIES_MAX)
        return error_set(differ->walk.error, ERROR_LIMIT_EXCEEDED, "there are more than %d changes", DIFF_ENTRIES_MAX);
    if (omission == OMISSION_NONE)
        change.omission = change_omission(&change, old->size);

    if (differ->as_list)
        change_format(&differ->patch.pending, &change);
    else if (change.omission == OMISSION_NONE || change.omission == OMISSION_MODE ||
             change.omission == OMISSION_SPECIAL)
        r = add_to_patch(differ, &change, old, new);
    if (r == -EACCES)
        change.omission = OMISSION_UNREADABLE;
    else if (r < 0)
        return r;
    if (!differ->as_list && change.omission != OMISSION_NONE)
        patch_add_omission(&differ->patch, &change);

    r = patch_flush(&differ->patch, false);
    return r < 0 ? error_errno(differ->walk.error, r, "cannot write the changes") : 0;
}

/* Neither is a directory. */
static int compare_files(Differ *differ, const Side *old, const Side *new) {
    if (old->mode == 0 && new->mode == 0)
        return 0;
    if (old->mode == 0 || new->mode == 0)
        return report(differ, old->mode == 0 ? CHANGE_ADDED : CHANGE_DELETED, OMISSION_NONE, old, new);
    if ((old->mode ^ new->mode) & S_IFMT)
        return report(differ, CHANGE_TYPE, OMISSION_NONE, old, new);

    int r = sides_match(&differ->walk, old, new);
    if (r == -EACCES)
        return report(differ, CHANGE_UNKNOWN, OMISSION_UNREADABLE, old, new);
    if (r < 0 || (r > 0 && old->mode == new->mode))
        return MIN(r, 0);
    return report(differ, r > 0 ? CHANGE_MODE : CHANGE_MODIFIED, OMISSION_NONE, old, new);
}

static int compare_name(Differ *differ, const View *parent, const Node *node, const char *name);

/* Returns 1 if the directory has or had anything in it. */
static int compare_contents(Differ *differ, const View *view, const Node *node) {
    AUTO(names_done) Names names = {0};
    Walk *walk = &differ->walk;
    int r;

    if (walk->depth < differ->wanted.count) {
        names_add(&names, differ->wanted.items[walk->depth]);
        r = names_sort(&names) < 0 ? error_oom(walk->error) : 0;
    } else {
        node_list(node, &names);
        r = view_list(walk, view, &names);
    }
    for (size_t i = 0; i < names.count && r >= 0; i++) {
        size_t mark = walk_enter(walk, names.items[i]);

        r = compare_name(differ, view, node_child(node, names.items[i]), names.items[i]);
        walk_leave(walk, mark);
    }
    return r < 0 ? r : names.count > 0;
}

/* At least one is a directory. The other side is compared as if it were an empty one. */
static int compare_directories(Differ *differ, const View *parent, const Node *node, const Entry *entry,
                               const Side *old, const Side *new) {
    AUTO(view_done) View view = VIEW_NONE;
    Walk *walk = &differ->walk;
    bool inside = walk->depth > differ->wanted.count;
    Side none = {0}, was = S_ISDIR(old->mode) ? *old : none, is = S_ISDIR(new->mode) ? *new : none;

    if (walk->depth > differ->wanted.count + TREE_DEPTH_MAX)
        return report(differ, CHANGE_UNKNOWN, OMISSION_DEPTH, old, new);
    int r = view_open(walk, parent, new->name, entry, TO_LIST, &view);
    if (r == -EACCES || (r >= 0 && was.mode && view.base == -EACCES && view.ownership == OWNERSHIP_OWN))
        return report(differ, CHANGE_UNKNOWN, OMISSION_UNREADABLE, old, new);
    if (r < 0)
        return r;
    if (entry->is_mount && view.ownership != OWNERSHIP_OWN) {
        differ->found = true;
        return view.ownership == OWNERSHIP_FIXED ? 0 : report(differ, CHANGE_UNKNOWN, OMISSION_MOUNT, old, new);
    }
    if (!was.mode)
        view.base = fd_close(view.base);

    r = compare_contents(differ, &view, node);
    if (r < 0 || !inside || view.ownership != OWNERSHIP_OWN)
        return MIN(r, 0);
    /* The base has only the mount point of a place on scratch. */
    bool has_old_mode = node ? node->described : !entry->is_mount || view.base >= 0;
    if (was.mode && is.mode)
        return has_old_mode && was.mode != is.mode ? report(differ, CHANGE_MODE, OMISSION_NONE, old, new) : 0;
    if (r > 0 || entry->is_mount)
        return 0;
    return report(differ, is.mode ? CHANGE_ADDED : CHANGE_DELETED, OMISSION_NONE, &was, &is);
}

static int compare_name(Differ *differ, const View *parent, const Node *node, const char *name) {
    Walk *walk = &differ->walk;
    Entry entry, original = {0};
    Side none = {0};

    bool may_differ = parent->ownership == OWNERSHIP_OWN && (node || view_may_differ(parent, name));
    if (!may_differ && walk->depth > differ->wanted.count && !walk_leads_to_place(walk))
        return 0;
    int r = entry_read(parent->live.fd, name, &entry) ?: node ? 0 : entry_read(parent->base, name, &original);
    if (r < 0)
        return walk_error(walk, r, "read");

    Side old = node ? side_of_node(&differ->index, node) : side_of_entry(parent->base, name, &original);
    Side new = side_of_entry(parent->live.fd, name, &entry);
    bool is_tree = S_ISDIR(old.mode) || S_ISDIR(new.mode);
    if (walk->depth == differ->wanted.count) {
        if (S_ISLNK(new.mode) && !may_differ)
            return error_set(walk->error, ERROR_NOT_DIRECTORY, "/%.700s is a symbolic link; name what it leads to",
                             buffer_data(&walk->path));
        differ->found = old.mode || new.mode;
        differ->shown_from = is_tree ? walk->path.size + 1 : walk->path.size - strlen(name);
    }

    bool as_files = may_differ && !entry.is_mount && walk->depth >= differ->wanted.count;
    if (!is_tree)
        return as_files ? compare_files(differ, &old, &new) : 0;
    /* In the order that git needs: what stood in the way goes first. */
    if (as_files && !S_ISDIR(old.mode) && (r = compare_files(differ, &old, &none)) < 0)
        return r;
    r = compare_directories(differ, parent, node, &entry, &old, &new);
    return r >= 0 && as_files && !S_ISDIR(new.mode) ? compare_files(differ, &none, &new) : r;
}

int snapshot_diff(const Files *files, const Layers *layers, const char *path, bool as_list, int out, Error *error) {
    AUTO(view_done) View root = VIEW_NONE;
    AUTO(differ_done)
    Differ differ = {
        .walk = {files, .error = error},
        .index = {layers, .error = error},
        .as_list = as_list,
        .patch = patch_new(out),
    };
    int r;

    if ((r = components_parse(&differ.wanted, TASK_WORKSPACE, path, error)) < 0 ||
        (r = index_read(&differ.index, &differ.wanted)) < 0 || (r = view_open_root(&differ.walk, TO_LIST, &root)) < 0 ||
        (r = compare_contents(&differ, &root, &differ.index.root)) < 0)
        return r;
    if (!differ.found && differ.wanted.count > 0)
        return error_set(error, ERROR_NO_SUCH_FILE,
                         "the task has no \"%.700s\" and had none; symbolic links are not followed", path);
    r = patch_flush(&differ.patch, true);
    return r < 0 ? error_errno(error, r, "cannot write the changes") : 0;
}
