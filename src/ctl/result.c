#include "ctl/result.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "client/output.h"
#include "client/transfer.h"

#define WRITE_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY)

/* Opening /dev/stderr anew would empty a log that it leads to. */
static int open_existing(int parent, const char *name) {
    struct stat status, stream;

    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstatat(parent, name, &status, 0) == 0 && fstat(fd, &stream) == 0 && status.st_dev == stream.st_dev &&
            status.st_ino == stream.st_ino)
            return fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return openat(parent, name, WRITE_FLAGS | O_TRUNC);
}

int result_file_open(const char *option, const char *path, ResultFile *ret, Error *error) {
    if (!path)
        return 0;

    AUTO_CLOSE int parent = open_parent(path);
    if (parent < 0)
        return error_errno(error, parent, "%s: cannot write %s", option, path);

    /* A new file is only tried, so that --copy-in does not find it. */
    AUTO_CLOSE int fd = openat(parent, basename(path), WRITE_FLAGS | O_CREAT | O_EXCL, 0666);
    if (fd >= 0) {
        fd = fd_close(fd);
        unlinkat(parent, basename(path), 0);
    } else if (errno != EEXIST || (fd = open_existing(parent, basename(path))) < 0)
        return error_errno(error, errno, "%s: cannot write %s", option, path);

    *ret = (ResultFile){path, TAKE_FD(parent), TAKE_FD(fd)};
    return 0;
}

void result_file_done(ResultFile *file) {
    if (file->path) {
        fd_close(file->parent);
        fd_close(file->fd);
    }
}

int result_file_reclaim(ResultFile *file) {
    const char *name = basename(file->path);
    struct stat opened, named;

    if (file->fd >= 0 && fstat(file->fd, &opened) == 0 && fstatat(file->parent, name, &named, 0) == 0 &&
        opened.st_dev == named.st_dev && opened.st_ino == named.st_ino)
        return 0;

    fd_close(file->fd);
    unlinkat(file->parent, name, 0);
    file->fd = openat(file->parent, name, WRITE_FLAGS | O_CREAT | O_EXCL, 0666);
    return file->fd < 0 ? -errno : 0;
}

int result_file_write(ResultFile *file, const char *id, int status, json_t *details, const Error *failure,
                      Error *error) {
    static const char *const internal[] = {"task", "handle", "running"};

    if (!file->path)
        return 0;

    json_auto_t *result =
        json_pack("{s:s?,s:i,s:s}", "id", isempty(id) ? NULL : id, "status", status, "result", "failed");
    if (!result || (details && json_object_update(result, details) < 0) ||
        json_object_set_new(result, "status", json_integer(status)) < 0 ||
        (failure && (json_object_set_new(result, "error", json_text(failure->message)) < 0 ||
                     json_object_set_new(result, "error_name", json_string(error_bus_name(failure->kind))) < 0)))
        return error_oom(error);
    for (size_t i = 0; i < ELEMENTSOF(internal); i++)
        json_object_del(result, internal[i]);

    AUTO_FREE char *text = json_dumps(result, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!text)
        return error_oom(error);
    int r = result_file_reclaim(file) ?: fd_write_all(file->fd, text, strlen(text)) ?: fd_write_all(file->fd, "\n", 1);
    return r < 0 ? error_errno(error, r, "--result-file: cannot write %s", file->path) : 0;
}

void result_file_refuse(const char *path, const Error *failure) {
    AUTO(result_file_done) ResultFile file = {0};
    Error error;

    if (result_file_open("--result-file", path, &file, &error) < 0 ||
        result_file_write(&file, NULL, EXIT_CORDON, NULL, failure, &error) < 0)
        say("%s", error.message);
}
