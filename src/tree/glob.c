#include <fnmatch.h>
#include <stdio.h>

#include "tree/tree.h"

/* Passes slashes and "." components. */
static const char *skip_separators(const char *path) {
    while (path[0] == '/' || (path[0] == '.' && (path[1] == '/' || !path[1])))
        path++;
    return path;
}

static const char *next_component(const char *path) {
    return skip_separators(path + strcspn(path, "/"));
}

static bool component_matches(const char *glob, const char *path) {
    char pattern[PATH_MAX], name[NAME_MAX + 1];

    snprintf(pattern, sizeof(pattern), "%.*s", (int) strcspn(glob, "/"), glob);
    snprintf(name, sizeof(name), "%.*s", (int) strcspn(path, "/"), path);
    return fnmatch(pattern, name, 0) == 0;
}

bool tree_glob_matches(const char *glob, const char *path, bool is_directory) {
    const char *retry_glob = NULL, *retry_path = NULL;

    if (isempty(glob) || (glob[strlen(glob) - 1] == '/' && !is_directory))
        return false;

    const char *slash = strchrnul(glob, '/'), *last = strrchr(path, '/');
    if (!slash[strspn(slash, "/")])
        return component_matches(glob, last ? last + 1 : path);

    /* On a mismatch only the latest "**" needs to take one more component, so the time is not exponential. */
    for (glob = skip_separators(glob); *path;) {
        if (startswith(glob, "**") && strcspn(glob, "/") == 2) {
            retry_glob = glob = next_component(glob);
            retry_path = path;
        } else if (*glob && component_matches(glob, path)) {
            glob = next_component(glob);
            path = next_component(path);
        } else if (retry_glob) {
            glob = retry_glob;
            path = retry_path = next_component(retry_path);
        } else
            return false;
    }
    return !*glob;
}
