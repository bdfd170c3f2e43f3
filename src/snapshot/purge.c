/* No tree that a task can build may stop a rollback. So what lies too deep for a recursion is moved up to the top of
 * the tree, and removed from there in another round. */

#include <inttypes.h>
#include <stdio.h>

#include "snapshot/view.h"

#define DEPTH_MAX 256

typedef struct Purge {
    Walk *walk;
    int top;
    uint64_t moved;
} Purge;

static int move_to_top(Purge *state, int directory, const char *name) {
    char target[32];
    int r;

    do {
        snprintf(target, sizeof(target), ".cordon-%" PRIu64, ++state->moved);
        r = renameat2(directory, name, state->top, target, RENAME_NOREPLACE);
    } while (r < 0 && errno == EEXIST);
    return r < 0 ? walk_error(state->walk, errno, "remove") : 0;
}

static int remove_name(Purge *state, int directory, const char *name, unsigned depth);

/* These return 1 if a mount had to stay. */
static int remove_contents(Purge *state, int directory, unsigned depth) {
    AUTO(names_done) Names names = {0};

    int r = names_add_directory(&names, directory) ?: names_sort(&names), kept = 0;
    if (r < 0)
        return walk_error(state->walk, r, "list");
    for (size_t i = 0; i < names.count && r >= 0; i++) {
        size_t mark = walk_enter(state->walk, names.items[i]);

        r = remove_name(state, directory, names.items[i], depth + 1);
        kept |= r > 0;
        walk_leave(state->walk, mark);
    }
    return r < 0 ? r : kept;
}

static int remove_name(Purge *state, int directory, const char *name, unsigned depth) {
    AUTO(opened_close) Opened opened = OPENED_NONE;
    uint64_t moved;
    Entry entry;

    int r = entry_read(directory, name, &entry);
    if (r < 0)
        return walk_error(state->walk, r, "remove");
    if (entry.is_mount || entry.status.st_mode == 0)
        return entry.is_mount;
    if (!S_ISDIR(entry.status.st_mode))
        return unlinkat(directory, name, 0) < 0 ? walk_error(state->walk, errno, "remove") : 0;

    r = opened_open(directory, name, entry.status.st_mode, S_IRWXU, &opened);
    if (r < 0)
        return walk_error(state->walk, r, "remove");
    if (depth == DEPTH_MAX)
        return move_to_top(state, directory, name);
    if (depth == 0)
        state->top = opened.fd;
    do {
        moved = state->moved;
        r = remove_contents(state, opened.fd, depth);
    } while (r >= 0 && depth == 0 && state->moved != moved);
    if (r != 0)
        return r;
    return unlinkat(directory, name, AT_REMOVEDIR) < 0 ? walk_error(state->walk, errno, "remove") : 0;
}

int purge(Walk *walk, int directory, const char *name) {
    int r = remove_name(&(Purge){walk}, directory, name, 0);

    return MIN(r, 0);
}
