#include "convert/tar.h"

#include <limits.h>
#include <sys/stat.h>

#include "convert/channel.h"

#define TAR_BLOCK ((size_t) 512)
/* All that describes one entry; and what may follow the last. */
#define HEADER_MAX (8 * MIB)
#define TRAILER_MAX (64 * MIB)

void tar_done(Tar *tar) {
    archive_read_free(tar->archive);
    archive_read_free(tar->unpacker);
    EVP_MD_CTX_free(tar->hasher);
    free(tar->input);
    free(tar->chunk);
}

static la_ssize_t on_input(struct archive *unpacker, void *userdata, const void **ret) {
    Tar *tar = userdata;

    ssize_t n = blob_read(&tar->blob, tar->input, CHANNEL_CHUNK);
    if (n < 0)
        archive_set_error(unpacker, (int) -n, "%s", strerror((int) -n));
    *ret = tar->input;
    return MAX(n, -1);
}

/* Two readers in a row, since a layer's second digest is of the bytes between them. */
static la_ssize_t on_unpacked(struct archive *archive, void *userdata, const void **ret) {
    static const char padding[TAR_BLOCK];
    Tar *tar = userdata;
    la_int64_t offset;
    size_t size = 0;

    if (tar->ended)
        return 0;
    int r = archive_format(tar->unpacker) == ARCHIVE_FORMAT_EMPTY
                ? ARCHIVE_EOF
                : archive_read_data_block(tar->unpacker, ret, &size, &offset);
    if (r == ARCHIVE_EOF) {
        tar->ended = true;
        *ret = padding;
        return tar->may_end_early ? (la_ssize_t) (roundup(tar->length, TAR_BLOCK) - tar->length) : 0;
    }
    if (r != ARCHIVE_OK || size > tar->allowance || (tar->hasher && !EVP_DigestUpdate(tar->hasher, *ret, size))) {
        archive_set_error(archive, EIO, "%s",
                          r == ARCHIVE_OK ? "a header, or what follows the end, is too large"
                                          : archive_error_string(tar->unpacker) ?: "its compression is cut short");
        return -1;
    }
    tar->allowance -= size;
    tar->length += size;
    return (la_ssize_t) size;
}

static int fail(struct archive *archive, Error *error) {
    return error_set(error, ERROR_BAD_IMAGE, "not a whole tar archive: %s",
                     archive_error_string(archive) ?: "it is cut short");
}

int tar_open(Tar *tar, Error *error) {
    static int (*const abilities[])(struct archive *) = {
        archive_read_support_filter_gzip, archive_read_support_filter_zstd,  archive_read_support_filter_xz,
        archive_read_support_format_raw,  archive_read_support_filter_bzip2, archive_read_support_format_empty,
    };

    tar->unpacker = archive_read_new();
    tar->archive = archive_read_new();
    tar->hasher = hasher_new();
    tar->input = malloc(CHANNEL_CHUNK);
    tar->chunk = malloc(CHANNEL_CHUNK);
    tar->allowance = HEADER_MAX;
    if (!tar->unpacker || !tar->archive || !tar->hasher || !tar->input || !tar->chunk)
        return error_oom(error);

    for (size_t i = 0; i < ELEMENTSOF(abilities); i++)
        if (abilities[i](tar->unpacker) < ARCHIVE_WARN)
            return fail(tar->unpacker, error);
    if (archive_read_open(tar->unpacker, tar, NULL, on_input, NULL) != ARCHIVE_OK ||
        archive_read_next_header(tar->unpacker, &tar->entry) < ARCHIVE_OK)
        return fail(tar->unpacker, error);

    if (archive_read_support_format_tar(tar->archive) != ARCHIVE_OK ||
        archive_read_support_format_empty(tar->archive) != ARCHIVE_OK ||
        archive_read_open(tar->archive, tar, NULL, on_unpacked, NULL) != ARCHIVE_OK)
        return fail(tar->archive, error);
    return 0;
}

bool tar_is_compressed(const Tar *tar) {
    return archive_filter_count(tar->unpacker) > 1;
}

int tar_next(Tar *tar, Error *error) {
    if (tar->data_end > 0 && archive_read_data_skip(tar->archive) != ARCHIVE_OK)
        return fail(tar->archive, error);

    tar->allowance = HEADER_MAX;
    int r = archive_read_next_header(tar->archive, &tar->entry);
    tar->allowance = UNLIMITED;
    uint64_t position = (uint64_t) archive_filter_bytes(tar->archive, 0);

    /* libarchive also takes input that stops between two entries for an end. Only a marker uses up bytes. */
    if (r == ARCHIVE_EOF && (tar->may_end_early ? tar->data_end <= tar->length
                                                : position > (uint64_t) archive_read_header_position(tar->archive)))
        return 0;
    /* It warns of a name that is not ASCII, and hands over the bytes as they are. */
    if ((r != ARCHIVE_OK && r != ARCHIVE_WARN) || !archive_entry_pathname(tar->entry) ||
        archive_entry_size(tar->entry) < 0)
        return fail(tar->archive, error);

    tar->data_end =
        position + (archive_entry_sparse_count(tar->entry) > 0 ? 0 : (uint64_t) archive_entry_size(tar->entry));
    return 1;
}

const char *tar_name(const Tar *tar) {
    const char *name = archive_entry_pathname(tar->entry);

    while (startswith(name, "./"))
        name += strlen("./");
    return streq(name, ".") ? "" : name;
}

ssize_t tar_read(Tar *tar, Error *error) {
    la_ssize_t n = archive_read_data(tar->archive, tar->chunk, CHANNEL_CHUNK);

    return n < 0 ? fail(tar->archive, error) : n;
}

static int send_contents(Tar *tar, uint64_t size, int out, Error *error) {
    for (bool ended = false; size > 0;) {
        ssize_t n = ended ? 0 : tar_read(tar, error);
        if (n < 0)
            return (int) n;
        /* libarchive may leave out a hole at the end. A file that is cut short is an error to it. */
        if (n == 0) {
            ended = true;
            n = CHANNEL_CHUNK;
            memset(tar->chunk, 0, CHANNEL_CHUNK);
        }

        Draft draft = draft_new(MESSAGE_DATA, 0);
        draft_bytes(&draft, FIELD_DATA, tar->chunk, MIN((size_t) n, size));
        size -= MIN((size_t) n, size);
        int r = channel_send(out, &draft, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int tar_send_entry(Tar *tar, bool of_layer, int out, Error *error) {
    struct archive_entry *entry = tar->entry;
    const char *path = archive_entry_pathname(entry), *hard = archive_entry_hardlink(entry);
    const char *target = hard ?: archive_entry_symlink(entry);
    mode_t mode = hard ? 0 : archive_entry_mode(entry);
    uint64_t size = S_ISREG(mode) ? (uint64_t) archive_entry_size(entry) : 0;
    uint64_t seconds = MIN((uint64_t) MAX(archive_entry_mtime(entry), 0), UINT64_C(1) << 40);

    /* Some tools write a whiteout as a device. */
    if (!hard && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode) &&
        !(of_layer && startswith(basename(path), ".wh.")))
        return 0;

    Draft draft = draft_new(MESSAGE_IMAGE_ENTRY, 0);
    draft_bytes(&draft, FIELD_PATH, path, strnlen(path, PATH_MAX));
    if (target)
        draft_bytes(&draft, FIELD_TARGET, target, strnlen(target, PATH_MAX));
    draft_number(&draft, FIELD_MODE, mode);
    draft_number(&draft, FIELD_SIZE, size);
    draft_number(&draft, FIELD_MODIFIED, seconds * USEC_PER_SEC + (uint64_t) archive_entry_mtime_nsec(entry) / 1000);
    draft_number(&draft, FIELD_AS_LAYER, of_layer);

    int r = channel_send(out, &draft, error);
    return r < 0 ? r : send_contents(tar, size, out, error);
}

int tar_finish(Tar *tar, Hash *ret, Error *error) {
    const void *data;

    for (tar->allowance = TRAILER_MAX; !tar->ended;)
        if (on_unpacked(tar->archive, tar, &data) < 0)
            return fail(tar->archive, error);
    *ret = hasher_finish(tar->hasher);
    return 0;
}
