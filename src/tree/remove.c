#include "tree/internal.h"

/* `path` is only for errors. */
static int remove_entry(int parent, const char *name, Buffer *path, unsigned depth, Error *error) {
    AUTO(closedirp) DIR *directory = NULL;
    const char *child;
    struct stat before;

    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return tree_error(error, errno, "remove", buffer_data(path));
    if (depth > TREE_DEPTH_MAX)
        return tree_error_too_deep(error, buffer_data(path));

    int r = tree_list(tree_open_directory(parent, name, &before), &directory);
    while (r >= 0 && (r = tree_list_next(directory, &child)) > 0) {
        size_t length = path->size;

        buffer_printf(path, "/%s", child);
        r = remove_entry(dirfd(directory), child, path, depth + 1, error);
        if (r < 0)
            return r;
        buffer_truncate(path, length);
    }
    if (r >= 0 && unlinkat(parent, name, AT_REMOVEDIR) < 0)
        r = -errno;
    return r < 0 && r != -ENOENT ? tree_error(error, r, "remove", buffer_data(path)) : 0;
}

int tree_remove(int directory, const char *path, Error *error) {
    AUTO(buffer_done) Buffer shown = {0};
    size_t length = strlen(path);

    if (streq(tree_name(path).text, "."))
        return error_set(error, ERROR_INVALID_ARGUMENT, "cannot remove \"%s\": name the directory itself", path);

    /* A final slash would make the kernel follow a link. */
    while (path[length - 1] == '/')
        length--;
    AUTO_FREE char *name = strndup(path, length);
    if (!name)
        return error_oom(error);

    buffer_append_string(&shown, name);
    return remove_entry(directory, name, &shown, 0, error);
}
