#include "base/fd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/strv.h"

int fd_close(int fd) {
    int saved = errno;

    if (fd >= 0)
        close(fd);
    errno = saved;
    return -1;
}

int fd_set_nonblocking(int fd) {
    int flags = fcntl(fd, F_GETFL);

    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int fd_write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = write(fd, (const char *) data + done, size - done);
        if (n < 0 && errno != EINTR)
            return -errno;
        if (n > 0)
            done += (size_t) n;
    }
    return 0;
}

ssize_t fd_read_some(int fd, Buffer *buffer, size_t size) {
    char *room = buffer_reserve(buffer, size);
    if (!room)
        return -ENOMEM;

    ssize_t n = TEMP_FAILURE_RETRY(read(fd, room, size));
    if (n < 0)
        return -errno;
    buffer_commit(buffer, (size_t) n);
    return n;
}

int fd_read_all(int fd, Buffer *buffer, size_t limit) {
    for (size_t total = 0; total <= limit;) {
        ssize_t n = fd_read_some(fd, buffer, MAX(4 * KIB, MIN(total, MIB)));
        if (n <= 0)
            return (int) n;
        total += (size_t) n;
    }
    return -EFBIG;
}

int fd_arrange(int first, const int *fds, size_t count) {
    int copies[160], end = first + (int) count;

    if (count > ELEMENTSOF(copies))
        return -E2BIG;
    /* Out of the way first: one of them may hold a number that another is about to get. */
    for (size_t i = 0; i < count; i++) {
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, end);
        if (copies[i] < 0)
            return -errno;
    }
    for (size_t i = 0; i < count; i++)
        if (dup2(copies[i], first + (int) i) < 0)
            return -errno;
    /* Not ~0U, which gVisor refuses. */
    return close_range((unsigned) end, INT_MAX, 0) < 0 ? -errno : 0;
}

int file_read(int directory, const char *path, Buffer *buffer, size_t limit) {
    AUTO_CLOSE int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);

    return fd < 0 ? -errno : fd_read_all(fd, buffer, limit);
}

int file_printf(int directory, const char *path, const char *format, ...) {
    AUTO(buffer_done) Buffer text = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    if (text.failed)
        return -ENOMEM;

    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_write_all(fd, buffer_data(&text), text.size);
}

int file_create(int directory, const char *path, mode_t mode, const void *data, size_t size) {
    AUTO_CLOSE int fd = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    return fd < 0 ? -errno : fd_write_all(fd, data, size);
}

int file_make_parents(int directory, const char *path, mode_t mode) {
    AUTO_FREE char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;

    for (char *slash = strchr(copy + strspn(copy, "/"), '/'); slash; slash = strchr(slash + 1, '/')) {
        if (!slash[strspn(slash, "/")])
            break;
        *slash = 0;
        if (mkdirat(directory, copy, mode) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

int file_sync(const char *path) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int directory_list(const char *path, char ***ret) {
    AUTO(strv_freep) char **names = NULL;
    struct dirent **entries;
    int r = 0;

    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        if (r >= 0 && entries[i]->d_name[0] != '.')
            r = strv_append(&names, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    if (r >= 0)
        *ret = TAKE_PTR(names);
    return r;
}
