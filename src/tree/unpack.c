/* Unpacks an archive that an attacker may have made. Two rules keep it inside the destination. Directories are reached
 * only through a Cursor. And no file that exists is opened or changed: a new one is made and renamed over it, so a
 * link of either kind leads nowhere, and a failure loses nothing. */

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "tree/cursor.h"

typedef struct Unpacker {
    struct archive *archive;
    struct archive_entry *entry;
    Cursor *cursor;
    const char *only, *name;
    int in;
    char *chunk;
    uint64_t allowance; /* how much more may be read before the current header ends */
    Error *error;
} Unpacker;

/* Where an entry goes, below the destination. */
typedef struct Path {
    char *memory;
    char *components[TREE_DEPTH_MAX];
    size_t count;
} Path;

static void unpacker_done(Unpacker *unpacker) {
    archive_read_free(unpacker->archive);
    cursor_free(unpacker->cursor);
    free(unpacker->chunk);
}

static void path_done(Path *path) {
    free(path->memory);
}

static la_ssize_t on_input(struct archive *archive, void *userdata, const void **ret) {
    Unpacker *unpacker = userdata;

    if (unpacker->allowance == 0) {
        archive_set_error(archive, EFBIG, "a header is larger than 8M");
        return -1;
    }
    ssize_t n = TEMP_FAILURE_RETRY(read(unpacker->in, unpacker->chunk, MIN(TREE_CHUNK, unpacker->allowance)));
    if (n < 0) {
        archive_set_error(archive, errno, "%s", strerror(errno));
        return -1;
    }
    unpacker->allowance -= (uint64_t) n;
    *ret = unpacker->chunk;
    return n;
}

static int fail_to_parse(Unpacker *unpacker) {
    error_format(unpacker->error, ERROR_INVALID_ARGUMENT, "not a whole tar archive: %s",
                 archive_error_string(unpacker->archive) ?: "it is cut short");
    return -EBADMSG;
}

static int fail_to_write(Unpacker *unpacker, int code) {
    return tree_error(unpacker->error, code, "unpack", archive_entry_pathname(unpacker->entry));
}

static int refuse(Unpacker *unpacker, const char *path, const char *reason) {
    return error_set(unpacker->error, ERROR_INVALID_ARGUMENT, "cannot unpack %.700s: %s", path, reason);
}

static int path_parse(Unpacker *unpacker, const char *text, Path *path) {
    bool rooted = streq(unpacker->only, ".");
    char *state = NULL;

    if (isempty(text))
        return refuse(unpacker, "an entry", "it has no name");
    if (text[0] == '/')
        return refuse(unpacker, text, "the path is absolute");
    path->memory = strdup(text);
    if (!path->memory)
        return error_oom(unpacker->error);

    if (!streq(unpacker->name, "."))
        path->components[path->count++] = (char *) unpacker->name;
    for (char *part = strtok_r(path->memory, "/", &state); part; part = strtok_r(NULL, "/", &state)) {
        if (streq(part, "."))
            continue;
        if (streq(part, ".."))
            return refuse(unpacker, text, "the path holds \"..\"");
        if (!rooted && !streq(part, unpacker->only))
            break;
        if (path->count == TREE_DEPTH_MAX)
            return tree_error_too_deep(unpacker->error, text);
        if (rooted)
            path->components[path->count++] = part;
        rooted = true;
    }
    return rooted ? 0 : refuse(unpacker, text, "it was not asked for");
}

static struct timespec entry_modified(struct archive_entry *entry) {
    return (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
}

static int write_contents(Unpacker *unpacker, int fd) {
    la_int64_t size = archive_entry_size(unpacker->entry), end = 0, offset;
    const void *data;
    size_t length;
    int r;

    while ((r = archive_read_data_block(unpacker->archive, &data, &length, &offset)) == ARCHIVE_OK) {
        if (length == 0)
            continue;
        if (offset < end || offset > size || length > (uint64_t) (size - offset))
            return refuse(unpacker, archive_entry_pathname(unpacker->entry), "its map of holes is wrong");
        r = offset > end && lseek(fd, offset, SEEK_SET) < 0 ? -errno : fd_write_all(fd, data, length);
        if (r < 0)
            return fail_to_write(unpacker, r);
        end = offset + (la_int64_t) length;
    }
    if (r != ARCHIVE_EOF)
        return fail_to_parse(unpacker);
    if (end < size && (uint64_t) size > TREE_SPARSE_MAX)
        return refuse(unpacker, archive_entry_pathname(unpacker->entry), "it has holes and is larger than 1T");
    return end < size && ftruncate(fd, size) < 0 ? fail_to_write(unpacker, errno) : 0;
}

static int make_file(Unpacker *unpacker, int parent, const char *name) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry_modified(unpacker->entry)};

    if (archive_entry_sparse_count(unpacker->entry) > 0 &&
        (uint64_t) archive_entry_size(unpacker->entry) > TREE_SPARSE_MAX)
        return refuse(unpacker, archive_entry_pathname(unpacker->entry), "it has holes and is larger than 1T");

    AUTO_CLOSE int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_to_write(unpacker, errno);

    int r = write_contents(unpacker, fd);
    if (r >= 0 && (fchmod(fd, archive_entry_perm(unpacker->entry) & ACCESSPERMS) < 0 || futimens(fd, times) < 0 ||
                   close(TAKE_FD(fd)) < 0))
        r = fail_to_write(unpacker, errno);
    if (r < 0)
        unlinkat(parent, name, 0);
    return r;
}

static int make_symlink(Unpacker *unpacker, int parent, const char *name) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, entry_modified(unpacker->entry)};

    if (symlinkat(archive_entry_symlink(unpacker->entry) ?: "", parent, name) < 0)
        return fail_to_write(unpacker, errno);
    /* Not every file system keeps a link's time. */
    (void) utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW);
    return 0;
}

static int make_hard_link(Unpacker *unpacker, int parent, const char *name) {
    const char *text = archive_entry_hardlink(unpacker->entry);
    AUTO(path_done) Path target = {0};
    struct stat status;

    int r = path_parse(unpacker, text, &target);
    if (r < 0)
        return r;
    if (target.count == 0)
        return tree_error(unpacker->error, EISDIR, "link to", text);

    AUTO(cursor_freep) Cursor *cursor = cursor_new(unpacker->cursor->root);
    if (!cursor)
        return error_oom(unpacker->error);
    int from = cursor_move(cursor, target.components, target.count - 1, false);
    const char *last = target.components[target.count - 1];
    if (from < 0 || fstatat(from, last, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return tree_error(unpacker->error, from < 0 ? from : errno, "link to", text);

    /* The destination may already hold what an archive is not allowed to make. */
    if (!(S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) || (status.st_mode & (S_ISUID | S_ISGID)))
        return tree_error(unpacker->error, EPERM, "link to", text);
    return linkat(from, last, parent, name, 0) < 0 ? fail_to_write(unpacker, errno) : 0;
}

typedef int Maker(Unpacker *unpacker, int parent, const char *name);

static int place(Unpacker *unpacker, Maker *make, int parent, const char *name) {
    char temporary[32];
    struct stat old;
    uint64_t random;

    /* Each Maker finds a name taken before it reads anything. */
    int r = make(unpacker, parent, name);
    if (r != -EEXIST)
        return r;
    if (fstatat(parent, name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_to_write(unpacker, errno);
    if (S_ISDIR(old.st_mode))
        return fail_to_write(unpacker, EISDIR);
    if (!S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
        return refuse(unpacker, archive_entry_pathname(unpacker->entry), "a device, FIFO or socket is in its place");

    if (getrandom(&random, sizeof(random), 0) < 0)
        return fail_to_write(unpacker, errno);
    snprintf(temporary, sizeof(temporary), ".cordon-%016" PRIx64, random);
    r = make(unpacker, parent, temporary);
    if (r < 0)
        return r;

    r = renameat(parent, temporary, parent, name) < 0 ? fail_to_write(unpacker, errno) : 0;
    /* Renaming one link of a file over another does nothing. */
    if (r < 0 || make == make_hard_link)
        unlinkat(parent, temporary, 0);
    return r;
}

static int unpack_entry(Unpacker *unpacker) {
    struct archive_entry *entry = unpacker->entry;
    AUTO(path_done) Path path = {0};
    mode_t type = archive_entry_filetype(entry);

    int r = path_parse(unpacker, archive_entry_pathname(entry), &path);
    if (r < 0)
        return r;

    Maker *make = archive_entry_hardlink(entry) ? make_hard_link
                  : type == AE_IFREG            ? make_file
                  : type == AE_IFLNK            ? make_symlink
                                                : NULL;
    if (!make && type != AE_IFDIR)
        return 0;
    if (make && path.count == 0)
        return fail_to_write(unpacker, EISDIR);

    int directory = cursor_move(unpacker->cursor, path.components, make ? path.count - 1 : path.count, true);
    if (directory < 0)
        return fail_to_write(unpacker, directory);
    if (make)
        return place(unpacker, make, directory, path.components[path.count - 1]);
    cursor_describe(unpacker->cursor, archive_entry_perm(entry) & (ACCESSPERMS | S_ISVTX), entry_modified(entry));
    return 0;
}

/* 1 for an entry, and 0 at the end marker. */
static int read_header(Unpacker *unpacker) {
    unpacker->allowance = TREE_HEADER_MAX;
    int r = archive_read_next_header(unpacker->archive, &unpacker->entry);
    unpacker->allowance = UNLIMITED;

    /* libarchive also takes input that stops between two entries for an end. Only a marker uses up bytes. */
    if (r == ARCHIVE_EOF &&
        archive_filter_bytes(unpacker->archive, 0) > archive_read_header_position(unpacker->archive))
        return 0;
    /* It warns of a name that is not ASCII, and hands over the bytes as they are. */
    return r == ARCHIVE_OK || r == ARCHIVE_WARN ? 1 : fail_to_parse(unpacker);
}

int tree_unpack_as(int in, int directory, const char *only, const char *name, Error *error) {
    AUTO(unpacker_done) Unpacker unpacker = {.in = in, .only = only, .name = name, .error = error};
    uint64_t entries = 0;
    int r;

    if (directory == AT_FDCWD)
        return error_errno(error, EBADF, "cannot unpack");
    unpacker.allowance = TREE_HEADER_MAX;
    unpacker.archive = archive_read_new();
    unpacker.cursor = cursor_new(directory);
    unpacker.chunk = malloc(TREE_CHUNK);
    if (!unpacker.archive || !unpacker.cursor || !unpacker.chunk)
        return error_oom(error);
    if (archive_read_support_format_tar(unpacker.archive) != ARCHIVE_OK ||
        archive_read_open(unpacker.archive, &unpacker, NULL, on_input, NULL) != ARCHIVE_OK)
        return fail_to_parse(&unpacker);

    while ((r = read_header(&unpacker)) > 0) {
        if (++entries > TREE_ENTRIES_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED, "the archive has more than %d entries", TREE_ENTRIES_MAX);
        r = unpack_entry(&unpacker);
        if (r < 0)
            return r;
        if (archive_read_data_skip(unpacker.archive) != ARCHIVE_OK)
            return fail_to_parse(&unpacker);
    }
    if (r < 0)
        return r;
    if (entries == 0 && !streq(only, "."))
        return refuse(&unpacker, only, "the archive is empty");

    r = cursor_move(unpacker.cursor, NULL, 0, false);
    return r < 0 ? tree_error(error, r, "set the mode and time of", "a directory") : 0;
}

int tree_unpack(int in, int directory, Error *error) {
    return tree_unpack_as(in, directory, ".", ".", error);
}
