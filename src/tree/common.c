#include <stdio.h>

#include "tree/internal.h"

TreeName tree_name(const char *path) {
    size_t end = strlen(path);
    TreeName name;

    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;

    /* A name that is too long stays so, for the kernel to refuse. */
    snprintf(name.text, sizeof(name.text), "%.*s", (int) MIN(end - start, sizeof(name.text)), path + start);
    return isempty(name.text) || streq(name.text, "..") ? (TreeName){"."} : name;
}

int tree_error(Error *error, int code, const char *verb, const char *path) {
    size_t length = strlen(path);

    int r = length <= 700 ? error_errno(error, code, "cannot %s %s", verb, path)
                          : error_errno(error, code, "cannot %s %.300s...%s", verb, path, path + length - 300);
    error->kind = error_kind_of_file_errno(code);
    return r;
}

int tree_error_too_deep(Error *error, const char *path) {
    return error_set(error, ERROR_LIMIT_EXCEEDED, "%.200s... lies more than %d directories deep", path, TREE_DEPTH_MAX);
}

int tree_open_directory(int parent, const char *name, struct stat *ret_before) {
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;

    AUTO_CLOSE int fd = openat(parent, name, flags);
    if (fd < 0 && errno == EACCES) {
        if (fstatat(parent, name, ret_before, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(ret_before->st_mode) ||
            fchmodat(parent, name, (ret_before->st_mode & ALLPERMS) | S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
            return -EACCES;
        fd = openat(parent, name, flags);
        return fd < 0 ? -errno : TAKE_FD(fd);
    }
    if (fd < 0 || fstat(fd, ret_before) < 0)
        return -errno;

    /* If it is someone else's, what follows may still be allowed, or else fails with the better message. */
    if ((ret_before->st_mode & S_IRWXU) != S_IRWXU)
        (void) fchmod(fd, (ret_before->st_mode & ALLPERMS) | S_IRWXU);
    return TAKE_FD(fd);
}

int tree_list(int fd, DIR **ret) {
    if (fd < 0)
        return fd;

    DIR *directory = fdopendir(fd);
    if (!directory) {
        fd_close(fd);
        return -ENOMEM;
    }
    *ret = directory;
    return 0;
}

int tree_list_next(DIR *directory, const char **ret) {
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(directory);
        if (!entry)
            return errno > 0 ? -errno : 0;
        if (!streq(entry->d_name, ".") && !streq(entry->d_name, "..")) {
            *ret = entry->d_name;
            return 1;
        }
    }
}
