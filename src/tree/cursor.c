#include "tree/cursor.h"

#include <stdio.h>
#include <time.h>

Cursor *cursor_new(int root) {
    Cursor *cursor = calloc(1, sizeof(Cursor));
    if (!cursor)
        return NULL;

    cursor->root = root;
    /* The clock that the kernel stamps files with. */
    clock_gettime(CLOCK_REALTIME_COARSE, &cursor->started);
    return cursor;
}

static int cursor_fd(const Cursor *cursor) {
    return cursor->depth > 0 ? cursor->levels[cursor->depth - 1].fd : cursor->root;
}

static int cursor_leave(Cursor *cursor) {
    const CursorLevel *level = &cursor->levels[--cursor->depth];
    AUTO_CLOSE int fd = level->fd;

    /* Someone else's directory, such as /tmp, may be written into, and stays as it is. */
    if (futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, level->modified}) < 0 ||
        (level->set_mode && fchmod(fd, level->mode) < 0))
        return errno == EPERM || errno == EROFS ? 0 : -errno;
    return 0;
}

Cursor *cursor_free(Cursor *cursor) {
    while (cursor && cursor->depth > 0)
        cursor_leave(cursor);
    free(cursor);
    return NULL;
}

static bool is_before(struct timespec a, struct timespec b) {
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

static int cursor_enter(Cursor *cursor, const char *name, bool create) {
    struct stat before = {0};

    bool created = create && mkdirat(cursor_fd(cursor), name, 0755) == 0;
    int refusal = create && !created && errno != EEXIST ? -errno : 0;
    int fd = tree_open_directory(cursor_fd(cursor), name, &before);
    if (fd < 0)
        return refusal ?: fd;

    CursorLevel *level = &cursor->levels[cursor->depth++];
    *level = (CursorLevel){
        .fd = fd,
        .set_mode = (before.st_mode & S_IRWXU) != S_IRWXU,
        .mode = before.st_mode & ALLPERMS,
        .modified.tv_nsec = UTIME_OMIT,
    };
    snprintf(level->name, sizeof(level->name), "%s", name);
    /* An archive may come back to a directory that it has left, which then keeps the time that it was given. */
    if (!created && !is_before(before.st_ctim, cursor->started))
        level->modified = before.st_mtim;
    return 0;
}

int cursor_move(Cursor *cursor, char *const *components, size_t count, bool create) {
    size_t shared = 0;
    int r = 0;

    while (shared < MIN(count, cursor->depth) && streq(cursor->levels[shared].name, components[shared]))
        shared++;
    while (r >= 0 && cursor->depth > shared)
        r = cursor_leave(cursor);
    while (r >= 0 && cursor->depth < count)
        r = cursor_enter(cursor, components[cursor->depth], create);
    return r < 0 ? r : cursor_fd(cursor);
}

void cursor_describe(Cursor *cursor, mode_t mode, struct timespec modified) {
    if (cursor->depth == 0)
        return;

    CursorLevel *level = &cursor->levels[cursor->depth - 1];
    level->set_mode = true;
    level->mode = mode;
    level->modified = modified;
}
