#include "keeper/store.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/quantity.h"

#define BLOCK_SIZE MIB
/* The last block of an archive takes only the pages that were written. */
#define PAGE_BYTES (4 * KIB)
/* cordond answers each report with the room that is left, so this is how far tasks that write at once can overshoot. */
#define REPORT_STEP (8 * MIB)

void store_report(Store *store) {
    if (store->used == store->reported)
        return;
    store->reported = store->used;
    store->on_change(store->userdata);
}

Archive *archive_new(Store *store, const char *path) {
    AUTO_FREE Archive *archive = malloc(sizeof(Archive));
    if (!archive)
        return NULL;

    *archive = (Archive){store, 1, .path = strdup(path)};
    return archive->path ? TAKE_PTR(archive) : NULL;
}

Archive *archive_ref(Archive *archive) {
    if (archive)
        archive->references++;
    return archive;
}

static off_t position(const Archive *archive, uint64_t offset) {
    uint32_t block;

    memcpy(&block, buffer_data(&archive->blocks) + offset / BLOCK_SIZE * sizeof(block), sizeof(block));
    return (off_t) (block * BLOCK_SIZE + offset % BLOCK_SIZE);
}

void archive_clear(Archive *archive) {
    Store *store = archive->store;

    /* Where holes cannot be made, the blocks are still used again. */
    for (size_t i = 0; i < archive->blocks.size / sizeof(uint32_t); i++)
        (void) fallocate(store->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, position(archive, i * BLOCK_SIZE),
                         BLOCK_SIZE);
    buffer_append(&store->spare, buffer_data(&archive->blocks), archive->blocks.size);
    buffer_done(&archive->blocks);
    explicit_bzero(&archive->key, sizeof(Key));
    store->used -= roundup(archive->size, PAGE_BYTES);
    archive->size = 0;
}

Archive *archive_unref(Archive *archive) {
    Store *store = archive ? archive->store : NULL;

    while (archive && --archive->references == 0) {
        Archive *previous = archive->previous;

        archive_clear(archive);
        free(archive->path);
        free(archive);
        archive = previous;
    }
    if (store)
        store_report(store);
    return NULL;
}

static int add_block(Archive *archive) {
    Store *store = archive->store;
    uint32_t block = store->block_count;

    if (store->spare.size > 0) {
        memcpy(&block, buffer_data(&store->spare), sizeof(block));
        buffer_consume(&store->spare, sizeof(block));
    } else
        store->block_count++;
    buffer_append(&archive->blocks, &block, sizeof(block));
    return archive->blocks.failed ? -ENOMEM : 0;
}

static int check_room(const Store *store, uint64_t more, Error *error) {
    if (store->used + more > store->limit)
        return error_set(error, ERROR_LIMIT_EXCEEDED,
                         "the task's snapshots and copies would pass their limit (SnapshotSizeMax=%s)",
                         quantity_format(QUANTITY_SIZE, store->limit).text);
    if (store->used + more > store->room)
        return error_set(
            error, ERROR_QUOTA_EXCEEDED,
            "the quota (ScratchMax=) or the host's disk leaves only %s for the task's snapshots and copies",
            quantity_format_rounded(QUANTITY_SIZE, store->room).text);
    return 0;
}

static int append_some(Archive *archive, const char *data, size_t size, size_t *ret_done, Error *error) {
    static char encrypted[64 * KIB];
    Store *store = archive->store;

    size = MIN(MIN(size, sizeof(encrypted)), BLOCK_SIZE - archive->size % BLOCK_SIZE);
    int r = check_room(store, roundup(archive->size + size, PAGE_BYTES) - roundup(archive->size, PAGE_BYTES), error);
    if (r < 0 || (archive->size == 0 && (r = cipher_make_key(&archive->key, error)) < 0))
        return r;
    if ((archive->size % BLOCK_SIZE == 0 && (r = add_block(archive)) < 0) ||
        (r = cipher_apply(&archive->key, archive->size, data, encrypted, size)) < 0)
        return error_errno(error, r, "cannot encrypt");

    ssize_t n = pwrite(store->fd, encrypted, size, position(archive, archive->size));
    if (n != (ssize_t) size) {
        r = error_errno(error, n < 0 ? errno : ENOSPC, "cannot write to the host's disk");
        error->kind = r == -ENOSPC || r == -EDQUOT ? ERROR_HOST_DISK_FULL : ERROR_FAILED;
        return r;
    }
    store->used += roundup(archive->size + size, PAGE_BYTES) - roundup(archive->size, PAGE_BYTES);
    archive->size += size;
    *ret_done = size;
    return 0;
}

int archive_append(Archive *archive, const void *data, size_t size, Error *error) {
    int r = 0;

    for (size_t at = 0, done = 0; at < size && r >= 0; at += done)
        r = append_some(archive, (const char *) data + at, size - at, &done, error);
    if (r < 0)
        archive_clear(archive);
    if (r < 0 || archive->store->used >= archive->store->reported + REPORT_STEP)
        store_report(archive->store);
    return r;
}

size_t chain_length(const Archive *newest) {
    size_t length = 0;

    for (; newest; newest = newest->previous)
        length++;
    return length;
}

Archive *chain_at(Archive *newest, size_t index) {
    for (size_t steps = chain_length(newest) - 1 - index; steps > 0; steps--)
        newest = newest->previous;
    return newest;
}

int chain_read(const Archive *newest, uint64_t offset, size_t size, Buffer *buffer) {
    const Archive *archive;
    uint64_t start = 0;

    for (archive = newest; archive; archive = archive->previous)
        start += archive->size;
    for (archive = newest; archive && (start -= archive->size) > offset;)
        archive = archive->previous;
    offset -= start;
    if (!archive || offset >= archive->size || size > archive->size - offset)
        return -ERANGE;

    char *room = buffer_reserve(buffer, size);
    if (!room)
        return -ENOMEM;
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(archive->store->fd, room + done, MIN(size - done, BLOCK_SIZE - (offset + done) % BLOCK_SIZE),
                          position(archive, offset + done));
        if (n <= 0)
            return n < 0 ? -errno : -EIO;
        done += (size_t) n;
    }
    int r = cipher_apply(&archive->key, offset, room, room, size);
    buffer_commit(buffer, r < 0 ? 0 : size);
    return r;
}
