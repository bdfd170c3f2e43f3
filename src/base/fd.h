#pragma once

/* Descriptors and small files. */

#include <sys/types.h>

#include "base/buffer.h"

#define AUTO_CLOSE AUTO(closep)

/* Closes a descriptor unless it is negative, and keeps errno. Returns -1. */
int fd_close(int fd);

static inline void closep(int *fd) {
    *fd = fd_close(*fd);
}

static inline int fd_take(int *fd) {
    int taken = *fd;

    *fd = -1;
    return taken;
}
#define TAKE_FD(variable) fd_take(&(variable))

int fd_set_nonblocking(int fd);
/* Blocks until all is written. */
int fd_write_all(int fd, const void *data, size_t size);
/* One read() of at most `size` bytes onto the end of a Buffer. */
ssize_t fd_read_some(int fd, Buffer *buffer, size_t size);
/* Appends all that there is to read; -EFBIG past the limit. */
int fd_read_all(int fd, Buffer *buffer, size_t limit);

/* Gives fds[i] the number first + i, open across exec, and closes every higher descriptor. */
int fd_arrange(int first, const int *fds, size_t count);

int file_read(int directory, const char *path, Buffer *buffer, size_t limit);
/* Writes to a file that exists, in one write(): for cgroup and /proc files. */
int file_printf(int directory, const char *path, const char *format, ...) PRINTF(3, 4);
/* Creates a file that does not exist yet. */
int file_create(int directory, const char *path, mode_t mode, const void *data, size_t size);
/* Creates the directories that lead to a path, but not the path itself. */
int file_make_parents(int directory, const char *path, mode_t mode);
/* Waits until a file, or the names in a directory, are on the disk. */
int file_sync(const char *path);
/* The names in a directory that do not start with a dot, sorted. */
int directory_list(const char *path, char ***ret);
