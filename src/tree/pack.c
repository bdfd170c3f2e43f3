/* Walks a tree, which may be changing, into a pax archive. What vanishes on the way is left out; a file that shrinks
 * while it is read is an error, because its size has been sent. */

#include "tree/packer.h"

/* Past this many stretches of data, the rest of a file's holes are sent as zeros. */
#define EXTENTS_MAX 65536

void packer_done(Packer *packer) {
    /* Freeing closes the archive, and an end marker must not follow a failure. */
    packer->out_error = -ECANCELED;
    archive_write_free(packer->archive);
    archive_entry_free(packer->entry);
    archive_entry_linkresolver_free(packer->links);
    free(packer->chunk);
    buffer_done(&packer->pending);
    buffer_done(&packer->stored);
    buffer_done(&packer->shown);
}

static int packer_flush(Packer *packer) {
    if (packer->out_error == 0)
        packer->out_error = packer->pending.failed
                                ? -ENOMEM
                                : fd_write_all(packer->out, buffer_data(&packer->pending), packer->pending.size);
    buffer_truncate(&packer->pending, 0);
    return packer->out_error;
}

static la_ssize_t on_output(struct archive *archive, void *userdata, const void *data, size_t size) {
    Packer *packer = userdata;

    buffer_append(&packer->pending, data, size);
    if (packer->pending.size >= TREE_CHUNK)
        packer_flush(packer);
    return packer->out_error < 0 ? -1 : (la_ssize_t) size;
}

static int fail_to_read(Packer *packer, int code) {
    return tree_error(packer->error, code, "read", buffer_data(&packer->shown));
}

static int fail_to_write(Packer *packer) {
    if (packer->out_error < 0)
        return tree_error(packer->error, packer->out_error, "send", buffer_data(&packer->shown));
    return error_set(packer->error, ERROR_FAILED, "cannot pack %.700s: %s", buffer_data(&packer->shown),
                     archive_error_string(packer->archive) ?: "out of memory");
}

int packer_open(Packer *packer) {
    packer->archive = archive_write_new();
    packer->entry = archive_entry_new();
    packer->links = archive_entry_linkresolver_new();
    packer->chunk = calloc(1, TREE_CHUNK);
    if (!packer->archive || !packer->entry || !packer->links || !packer->chunk)
        return error_oom(packer->error);

    archive_entry_linkresolver_set_strategy(packer->links, ARCHIVE_FORMAT_TAR_PAX_INTERCHANGE);
    if (archive_write_set_format_pax(packer->archive) != ARCHIVE_OK ||
        archive_write_set_format_option(packer->archive, "pax", "hdrcharset", "BINARY") != ARCHIVE_OK ||
        archive_write_set_format_option(packer->archive, "pax", "xattrheader", "LIBARCHIVE") != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(packer->archive, 0) != ARCHIVE_OK ||
        archive_write_open(packer->archive, packer, NULL, on_output, NULL) != ARCHIVE_OK)
        return fail_to_write(packer);
    return 0;
}

int packer_close(Packer *packer) {
    return archive_write_close(packer->archive) != ARCHIVE_OK || packer_flush(packer) < 0 ? fail_to_write(packer) : 0;
}

static void describe(Packer *packer, const struct stat *status) {
    struct archive_entry *entry = archive_entry_clear(packer->entry), *spare = NULL;

    archive_entry_copy_pathname(entry, buffer_data(&packer->stored));
    archive_entry_set_mode(entry, status->st_mode & ~(mode_t) (S_ISUID | S_ISGID));
    archive_entry_set_mtime(entry, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
    archive_entry_set_size(entry, S_ISREG(status->st_mode) ? status->st_size : 0);
    archive_entry_set_dev(entry, status->st_dev);
    archive_entry_set_ino64(entry, (la_int64_t) status->st_ino);
    archive_entry_set_nlink(entry, (unsigned) status->st_nlink);
    if (packer->amend)
        packer->amend(packer, status);
    archive_entry_linkify(packer->links, &entry, &spare);
}

static int write_header(Packer *packer) {
    return archive_write_header(packer->archive, packer->entry) == ARCHIVE_OK ? 0 : fail_to_write(packer);
}

int packer_add_header(Packer *packer, const struct stat *status) {
    describe(packer, status);
    return write_header(packer);
}

static void describe_holes(Packer *packer, int fd, off_t size) {
    for (off_t at = 0, count = 1; at < size; count++) {
        off_t start = lseek(fd, at, SEEK_DATA);
        if (start < 0)
            start = errno == ENXIO ? size : at;
        start = MIN(start, size);

        off_t end = count < EXTENTS_MAX ? lseek(fd, start, SEEK_HOLE) : size;
        at = end <= start ? size : MIN(end, size);
        archive_entry_sparse_add_entry(packer->entry, start, at - start);
    }
}

/* libarchive wants to be handed a hole's bytes too, and drops them unread. */
static int write_range(Packer *packer, int fd, off_t at, off_t end, bool is_hole) {
    while (at < end) {
        ssize_t n = MIN(end - at, (off_t) TREE_CHUNK);

        if (!is_hole)
            n = TEMP_FAILURE_RETRY(pread(fd, packer->chunk, (size_t) n, at));
        if (n < 0)
            return fail_to_read(packer, errno);
        if (n == 0)
            return error_set(packer->error, ERROR_FAILED, "%.700s shrank while it was read",
                             buffer_data(&packer->shown));
        if (archive_write_data(packer->archive, packer->chunk, (size_t) n) < 0)
            return fail_to_write(packer);
        at += n;
    }
    return 0;
}

int packer_add_file(Packer *packer, int fd, const struct stat *status) {
    la_int64_t at = 0, start, length;

    describe(packer, status);
    if (archive_entry_hardlink(packer->entry))
        return write_header(packer);

    if (status->st_blocks < status->st_size / 512)
        describe_holes(packer, fd, status->st_size);
    bool sparse = archive_entry_sparse_reset(packer->entry) > 0;
    if (sparse && (uint64_t) status->st_size > TREE_SPARSE_MAX)
        return error_set(packer->error, ERROR_LIMIT_EXCEEDED, "%.700s has holes and is larger than 1T",
                         buffer_data(&packer->shown));

    int r = write_header(packer);
    archive_entry_sparse_reset(packer->entry);
    while (r >= 0 && archive_entry_sparse_next(packer->entry, &start, &length) == ARCHIVE_OK) {
        r = write_range(packer, fd, at, start, true);
        at = start + length;
        if (r >= 0)
            r = write_range(packer, fd, start, at, false);
    }
    return r < 0 ? r : write_range(packer, fd, at, status->st_size, sparse);
}

int packer_add_link(Packer *packer, int parent, const char *name, const struct stat *status) {
    ssize_t n = readlinkat(parent, name, packer->chunk, PATH_MAX);
    if (n < 0)
        return fail_to_read(packer, errno);
    packer->chunk[n] = 0;

    describe(packer, status);
    if (!archive_entry_hardlink(packer->entry))
        archive_entry_copy_symlink(packer->entry, packer->chunk);
    return write_header(packer);
}

static int pack_entry(Packer *packer, int parent, const char *name, unsigned depth);

static int pack_directory(Packer *packer, int fd, const struct stat *status, unsigned depth) {
    AUTO(closedirp) DIR *directory = NULL;
    size_t stored = packer->stored.size, shown = packer->shown.size;
    const char *name;

    int r = tree_list(fd, &directory);
    if (r < 0)
        return fail_to_read(packer, r);
    r = packer_add_header(packer, status);

    while (r >= 0) {
        r = tree_list_next(directory, &name);
        if (r <= 0)
            return r < 0 ? fail_to_read(packer, r) : 0;

        buffer_printf(&packer->stored, "/%s", name);
        buffer_printf(&packer->shown, "/%s", name);
        r = pack_entry(packer, dirfd(directory), name, depth + 1);
        buffer_truncate(&packer->stored, stored);
        buffer_truncate(&packer->shown, shown);
    }
    return r;
}

static bool is_excluded(const Packer *packer, bool is_directory) {
    for (const char *const *glob = packer->excludes; glob && *glob; glob++)
        if (tree_glob_matches(*glob, buffer_data(&packer->stored) + packer->root_end + 1, is_directory))
            return true;
    return false;
}

static int pack_entry(Packer *packer, int parent, const char *name, unsigned depth) {
    struct stat status;

    if (packer->stored.failed || packer->shown.failed)
        return error_oom(packer->error);
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT && depth > 0 ? 0 : fail_to_read(packer, errno);
    if (depth > 0 && is_excluded(packer, S_ISDIR(status.st_mode)))
        return 0;
    if (depth >= TREE_DEPTH_MAX)
        return tree_error_too_deep(packer->error, buffer_data(&packer->shown));
    if (++packer->entries > TREE_ENTRIES_MAX)
        return error_set(packer->error, ERROR_LIMIT_EXCEEDED, "the tree has more than %d entries", TREE_ENTRIES_MAX);

    if (S_ISLNK(status.st_mode))
        return packer_add_link(packer, parent, name, &status);

    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
        /* By now it may be something else, such as a FIFO, so look again at what was opened. */
        AUTO_CLOSE int fd = openat(parent, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0 || fstat(fd, &status) < 0)
            return errno == ENOENT && depth > 0 ? 0 : fail_to_read(packer, errno);
        if (S_ISREG(status.st_mode))
            return packer_add_file(packer, fd, &status);
        if (S_ISDIR(status.st_mode))
            return pack_directory(packer, TAKE_FD(fd), &status, depth);
    }
    if (depth > 0)
        return 0;
    return error_set(packer->error, ERROR_INVALID_ARGUMENT, "%.700s is not a file, a directory or a link", name);
}

int tree_pack_as(int out, const char *path, const char *name, const char *const *excludes, Error *error) {
    AUTO(packer_done) Packer packer = {.out = out, .excludes = excludes, .root_end = strlen(name), .error = error};

    buffer_append_string(&packer.stored, name);
    buffer_append_string(&packer.shown, path);
    return packer_open(&packer) ?: pack_entry(&packer, AT_FDCWD, path, 0) ?: packer_close(&packer);
}

int tree_pack(int out, const char *path, const char *const *excludes, Error *error) {
    return tree_pack_as(out, path, tree_name(path).text, excludes, error);
}
