#include "init/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "init/child.h"
#include "init/history.h"
#include "tree/tree.h"
#include "wire/job.h"

int file_error(Error *error, int code, const char *verb, const char *path) {
    int r = error_errno(error, code, "cannot %s \"%.700s\"", verb, path);

    error->kind = error_kind_of_file_errno(code);
    return r;
}

/* Anything else could block for ever, or have no end. */
static int open_regular(const char *path, int flags, const char *verb, struct stat *ret_status, Error *error) {
    AUTO_CLOSE int fd = open(path, flags | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);

    if (fd < 0 && errno != ENXIO)
        return file_error(error, errno, verb, path);
    if (fd < 0 || fstat(fd, ret_status) < 0 || !S_ISREG(ret_status->st_mode))
        return fd >= 0 && S_ISDIR(ret_status->st_mode)
                   ? file_error(error, EISDIR, verb, path)
                   : error_set(error, ERROR_INVALID_ARGUMENT, "cannot %s \"%.700s\": it is not a regular file", verb,
                               path);
    return TAKE_FD(fd);
}

static int copy(int from, int to, uint64_t limit, uint64_t *ret_copied) {
    static char data[STREAM_CHUNK];

    for (*ret_copied = 0; *ret_copied < limit;) {
        ssize_t n = read(from, data, MIN(sizeof(data), limit - *ret_copied));
        if (n <= 0)
            return n < 0 ? -errno : 0;

        int r = fd_write_all(to, data, (size_t) n);
        if (r < 0)
            return r;
        *ret_copied += (uint64_t) n;
    }
    return 0;
}

static int read_file(const Message *request, const char *path, Error *error) {
    uint64_t offset = message_number(request, FIELD_OFFSET, 0), copied;
    struct stat status = {0};

    AUTO_CLOSE int fd = open_regular(path, O_RDONLY, "read", &status, error);
    if (fd < 0)
        return fd;

    /* One byte more, from which the keeper sees that more follow. */
    int r = offset > 0 && lseek(fd, (off_t) offset, SEEK_SET) < 0
                ? -errno
                : copy(fd, STDOUT_FILENO, message_number(request, FIELD_LENGTH, READ_MAX) + 1, &copied);
    return r < 0 ? file_error(error, r, "read", path) : 0;
}

static int write_file(const Message *request, const char *path, Error *error) {
    uint64_t length = message_number(request, FIELD_BYTES, 0), mode = message_number(request, FIELD_MODE, UNLIMITED);
    uint64_t offset = message_number(request, FIELD_OFFSET, UNLIMITED), copied = 0;
    bool append = message_flag(request, FIELD_APPEND), replace = !append && offset == UNLIMITED;
    struct stat status = {0};

    if (access(path, F_OK) < 0 && errno == ENOENT) {
        int r = file_make_parents(AT_FDCWD, path, 0777);
        if (r < 0)
            return file_error(error, r, "make the parents of", path);
    }
    AUTO_CLOSE int fd = open_regular(path, O_WRONLY | O_CREAT | (append ? O_APPEND : 0), "write", &status, error);
    if (fd < 0)
        return fd;

    /* Claim the room first, so that a full disk leaves the old contents whole. */
    off_t start = append ? status.st_size : replace ? 0 : (off_t) offset;
    if (length > 0 && fallocate(fd, FALLOC_FL_KEEP_SIZE, start, (off_t) length) < 0 && errno != EOPNOTSUPP) {
        int code = errno;

        (void) !ftruncate(fd, status.st_size);
        return file_error(error, code, "write", path);
    }

    int r = lseek(fd, start, SEEK_SET) < 0 ? -errno : copy(STDIN_FILENO, fd, length, &copied);
    if (r >= 0 && replace && status.st_size > (off_t) copied && ftruncate(fd, (off_t) copied) < 0)
        r = -errno;
    if (r >= 0 && mode != UNLIMITED && fchmod(fd, (mode_t) mode) < 0)
        r = -errno;
    return r < 0 ? file_error(error, r, "write", path) : 0;
}

static int add_entry(Draft *draft, int directory, const char *path, int flags) {
    char target[PATH_MAX] = "";
    struct stat status;

    if (fstatat(directory, path, &status, flags) < 0)
        return -errno;

    draft_bytes(draft, FIELD_ENTRY, NULL, 0);
    draft_text(draft, FIELD_NAME, basename(path));
    draft_text(draft, FIELD_TYPE,
               S_ISREG(status.st_mode)   ? "file"
               : S_ISDIR(status.st_mode) ? "directory"
               : S_ISLNK(status.st_mode) ? "symlink"
                                         : "other");
    draft_number(draft, FIELD_SIZE, (uint64_t) status.st_size);
    draft_number(draft, FIELD_MODE, status.st_mode & 07777);
    draft_number(draft, FIELD_MODIFIED,
                 (uint64_t) MAX(status.st_mtim.tv_sec, 0) * USEC_PER_SEC + (uint64_t) status.st_mtim.tv_nsec / 1000);
    if (S_ISLNK(status.st_mode) && readlinkat(directory, path, target, sizeof(target) - 1) >= 0)
        draft_text(draft, FIELD_TARGET, target);
    return 0;
}

static int is_child(const struct dirent *entry) {
    return !streq(entry->d_name, ".") && !streq(entry->d_name, "..");
}

static int list_directory(const Message *request, const char *path, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_REPLY, 0);
    uint64_t first = message_number(request, FIELD_OFFSET, 0), next = first;
    struct dirent **entries = NULL; /* freed by our exit */
    int r = 0;

    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int count = directory < 0 ? -1 : scandirat(directory, ".", &entries, is_child, alphasort);
    if (count < 0)
        return file_error(error, errno, "list", path);

    for (; next < (uint64_t) count && next - first < ENTRIES_MAX && draft.buffer.size < ENTRIES_SIZE_MAX; next++) {
        r = add_entry(&draft, directory, entries[next]->d_name, AT_SYMLINK_NOFOLLOW);
        if (r < 0 && r != -ENOENT)
            return file_error(error, r, "list", path);
    }
    draft_number(&draft, FIELD_TRUNCATED, next < (uint64_t) count);
    r = draft_write(&draft, STDOUT_FILENO);
    return r < 0 ? file_error(error, r, "list", path) : 0;
}

static int stat_file(const Message *request, const char *path, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_REPLY, 0);

    int r = add_entry(&draft, AT_FDCWD, path, message_flag(request, FIELD_FOLLOW) ? 0 : AT_SYMLINK_NOFOLLOW);
    if (r >= 0)
        r = draft_write(&draft, STDOUT_FILENO);
    return r < 0 ? file_error(error, r, "look at", path) : 0;
}

static int remove_file(const Message *request, const char *path, Error *error) {
    struct stat status;

    if (message_flag(request, FIELD_RECURSIVE) && lstat(path, &status) == 0)
        return tree_remove(AT_FDCWD, path, error);
    return remove(path) < 0 ? file_error(error, errno, "remove", path) : 0;
}

static int import_tree(const Message *request, const char *path, Error *error) {
    if (access(path, F_OK) < 0 && errno == ENOENT) {
        int r = file_make_parents(AT_FDCWD, path, 0777);
        if (r < 0 || (mkdir(path, 0777) < 0 && errno != EEXIST))
            return file_error(error, r < 0 ? r : errno, "make", path);
    }

    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 ? file_error(error, errno, "unpack into", path) : tree_unpack(STDIN_FILENO, directory, error);
}

static int export_tree(const Message *request, const char *path, Error *error) {
    AUTO_FREE const char **excludes = message_texts(request, FIELD_EXCLUDE);

    if (!excludes)
        return error_oom(error);
    return message_flag(request, FIELD_AS_LAYER) ? tree_pack_layer(STDOUT_FILENO, CHILD_FD_ROOT_UPPER, excludes, error)
                                                 : tree_pack(STDOUT_FILENO, path, excludes, error);
}

int file_call(const Message *request, Error *error) {
    static int (*const calls[OPERATION_COUNT])(const Message *, const char *, Error *) = {
        [OPERATION_READ] = read_file,     [OPERATION_WRITE] = write_file,   [OPERATION_LIST] = list_directory,
        [OPERATION_STAT] = stat_file,     [OPERATION_REMOVE] = remove_file, [OPERATION_IMPORT] = import_tree,
        [OPERATION_EXPORT] = export_tree, [OPERATION_SAVE] = history_save,  [OPERATION_RESTORE] = history_restore,
        [OPERATION_DIFF] = history_diff,
    };
    uint64_t operation = message_number(request, FIELD_OPERATION, 0);

    if (operation >= OPERATION_COUNT || !calls[operation])
        return error_set(error, ERROR_FAILED, "unknown file call");
    return calls[operation](request, message_text(request, FIELD_PATH) ?: "", error);
}
