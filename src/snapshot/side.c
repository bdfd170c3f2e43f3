#include "snapshot/side.h"

Side side_of_node(const Index *index, const Node *node) {
    return (Side){node->mode, node->size, index, node};
}

Side side_of_entry(int directory, const char *name, const Entry *entry) {
    mode_t mode = entry->status.st_mode;

    return (Side){S_ISLNK(mode) ? S_IFLNK | ACCESSPERMS : mode,
                  S_ISREG(mode) || S_ISLNK(mode) ? (uint64_t) entry->status.st_size : 0, .directory = directory,
                  .name = name};
}

static int read_contents(const Walk *walk, const Side *side, ContentsHandler *handler, void *userdata) {
    AUTO(opened_close) Opened file = OPENED_NONE;
    int r;

    if (side->node)
        return index_contents(side->index, side->node, handler, userdata);
    if (S_ISLNK(side->mode)) {
        static char target[PATH_MAX];

        ssize_t n = readlinkat(side->directory, side->name, target, sizeof(target));
        r = n < 0 ? -errno : handler(userdata, 0, target, (size_t) n);
    } else
        r = opened_open(side->directory, side->name, side->mode, S_IRUSR, &file)
                ?: file_contents(file.fd, side->size, handler, userdata);
    return r < 0 ? walk_error(walk, r, "read") : 0;
}

static int fill(Buffer *contents, uint64_t size) {
    char *room = buffer_reserve(contents, size - contents->size);
    if (!room)
        return -ENOMEM;

    memset(room, 0, size - contents->size);
    buffer_commit(contents, size - contents->size);
    return 0;
}

static int append(void *userdata, uint64_t offset, const void *data, size_t size) {
    Buffer *contents = userdata;

    int r = fill(contents, offset);
    buffer_append(contents, data, size);
    return contents->failed ? -ENOMEM : r;
}

int side_load(const Walk *walk, const Side *side, Buffer *contents) {
    if (!buffer_reserve(contents, side->size))
        return error_oom(walk->error);

    int r = read_contents(walk, side, append, contents);
    return r >= 0 && contents->size < side->size && fill(contents, side->size) < 0 ? error_oom(walk->error) : r;
}

static int digest_of(const Walk *walk, const Side *side, Digest *ret) {
    Hasher hasher;

    if (side->node && side->node->has_digest) {
        *ret = side->node->digest;
        return 0;
    }
    hasher_init(&hasher);
    int r = read_contents(walk, side, hasher_add, &hasher);
    *ret = hasher_finish(&hasher);
    return r;
}

int sides_match(const Walk *walk, const Side *a, const Side *b) {
    Digest first, second;

    if (a->size != b->size || a->size == 0)
        return a->size == b->size;
    int r = digest_of(walk, a, &first) ?: digest_of(walk, b, &second);
    return r < 0 ? r : memcmp(&first, &second, sizeof(Digest)) == 0;
}
