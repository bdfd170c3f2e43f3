#include "snapshot/reader.h"

#include <stdio.h>

static la_ssize_t on_input(struct archive *archive, void *userdata, const void **ret) {
    Reader *reader = userdata;
    size_t size = MIN(reader->step, reader->end - reader->next);

    int r = reader->allowance == 0 ? -EFBIG
            : size > 0             ? reader->layers->read(reader->layers->userdata, reader->next, reader->chunk, size)
                                   : 0;
    if (r < 0) {
        archive_set_error(archive, -r, "%s", strerror(-r));
        return -1;
    }
    reader->allowance -= MIN(size, reader->allowance);
    reader->next += size;
    *ret = reader->chunk;
    return (la_ssize_t) size;
}

static la_int64_t on_skip(struct archive *archive, void *userdata, la_int64_t request) {
    Reader *reader = userdata;
    uint64_t size = MIN((uint64_t) request, reader->end - reader->next);

    reader->next += size;
    return (la_int64_t) size;
}

static int fail(const Reader *reader) {
    return error_set(reader->error, ERROR_FAILED, "cannot read what was kept: %s",
                     archive_error_string(reader->archive) ?: "it is cut short");
}

int reader_open(Reader *reader, const Layers *layers, uint64_t start, uint64_t end, size_t step, Error *error) {
    *reader = (Reader){layers, start, start, end, MIN(step, LAYERS_READ_MAX), .allowance = UNLIMITED, .error = error};
    reader->chunk = malloc(reader->step);
    reader->archive = archive_read_new();
    if (!reader->chunk || !reader->archive)
        return error_oom(error);
    if (archive_read_support_format_tar(reader->archive) != ARCHIVE_OK ||
        archive_read_open2(reader->archive, reader, NULL, on_input, on_skip, NULL) != ARCHIVE_OK)
        return fail(reader);
    return 0;
}

void reader_done(Reader *reader) {
    archive_read_free(reader->archive);
    free(reader->chunk);
}

int reader_next(Reader *reader) {
    reader->allowance = TREE_HEADER_MAX + LAYERS_READ_MAX;
    int r = archive_read_next_header(reader->archive, &reader->entry);
    reader->allowance = UNLIMITED;

    if (r == ARCHIVE_EOF)
        return 0;
    /* It warns of a name that is not ASCII, and hands over the bytes as they are. */
    return (r == ARCHIVE_OK || r == ARCHIVE_WARN) && !isempty(archive_entry_pathname(reader->entry)) ? 1 : fail(reader);
}

uint64_t reader_position(const Reader *reader) {
    return reader->start + (uint64_t) archive_read_header_position(reader->archive);
}

int reader_contents(Reader *reader, ContentsHandler *handler, void *userdata) {
    la_int64_t size = archive_entry_size(reader->entry), end = 0, offset;
    const void *data;
    size_t length;
    int r;

    while ((r = archive_read_data_block(reader->archive, &data, &length, &offset)) == ARCHIVE_OK) {
        if (length == 0)
            continue;
        if (offset < end || offset > size || length > (uint64_t) (size - offset))
            return error_set(reader->error, ERROR_FAILED, "cannot read what was kept: a map of holes is wrong");
        r = handler(userdata, (uint64_t) offset, data, length);
        if (r < 0)
            return tree_error(reader->error, r, "write", archive_entry_pathname(reader->entry));
        end = offset + (la_int64_t) length;
    }
    return r == ARCHIVE_EOF ? 0 : fail(reader);
}

int file_contents(int fd, uint64_t size, ContentsHandler *handler, void *userdata) {
    static char chunk[TREE_CHUNK];

    for (uint64_t at = 0; at < size;) {
        off_t data = size > sizeof(chunk) ? lseek(fd, (off_t) at, SEEK_DATA) : (off_t) at;
        if (data < 0 && errno == ENXIO)
            break;
        at = data < 0 ? at : (uint64_t) data;

        ssize_t n = at < size ? pread(fd, chunk, MIN(sizeof(chunk), size - at), (off_t) at) : 0;
        if (n <= 0)
            return n < 0 ? -errno : -ENODATA;
        int r = handler(userdata, at, chunk, (size_t) n);
        if (r < 0)
            return r;
        at += (uint64_t) n;
    }
    return 0;
}

int components_parse(Components *components, const char *directory, const char *path, Error *error) {
    char *state = NULL;

    components->count = 0;
    if (asprintf(&components->memory, "%s/%s", path[0] == '/' ? "" : directory, path) < 0) {
        components->memory = NULL;
        return error_oom(error);
    }
    for (char *part = strtok_r(components->memory, "/", &state); part; part = strtok_r(NULL, "/", &state))
        if (streq(part, ".."))
            components->count -= components->count > 0;
        else if (components->count == ELEMENTSOF(components->items))
            return tree_error_too_deep(error, path);
        else if (!streq(part, "."))
            components->items[components->count++] = part;
    return 0;
}

void components_done(Components *components) {
    free(components->memory);
}

bool components_overlap(const Components *a, const Components *b) {
    for (size_t i = 0; i < MIN(a->count, b->count); i++)
        if (!streq(a->items[i], b->items[i]))
            return false;
    return true;
}
