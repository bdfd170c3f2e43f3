#pragma once

/* A position below a root directory: the chain of open directories that leads there. It moves by single components
 * and never through a link, so it cannot leave the root. A directory is writable while the cursor is in it, and gets
 * its final mode and time when the cursor leaves. */

#include "tree/internal.h"

typedef struct CursorLevel {
    int fd;
    char name[NAME_MAX + 1];
    bool set_mode;
    mode_t mode;
    struct timespec modified; /* or UTIME_OMIT */
} CursorLevel;

typedef struct Cursor {
    int root;
    struct timespec started;
    size_t depth;
    CursorLevel levels[TREE_DEPTH_MAX];
} Cursor;

/* Borrows the root. */
Cursor *cursor_new(int root);
Cursor *cursor_free(Cursor *cursor);
DEFINE_CLEANUP(Cursor *, cursor_free)

/* Moves to a path of at most TREE_DEPTH_MAX components, none of them "..". Returns the descriptor of that directory,
 * which stays the cursor's. */
int cursor_move(Cursor *cursor, char *const *components, size_t count, bool create);
/* Sets what the current directory gets when the cursor leaves it. The root gets nothing. */
void cursor_describe(Cursor *cursor, mode_t mode, struct timespec modified);
