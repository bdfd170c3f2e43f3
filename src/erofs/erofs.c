/* Blocks, inodes and directories. erofs-file.c has the contents of files. */

#include <endian.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "erofs/erofs-internal.h"

/* The superblock has only 16 bits for the root, so it goes right behind. */
#define ROOT_POSITION roundup(EROFS_SUPER_POSITION + sizeof(ErofsSuper), EROFS_SLOT)
Erofs *erofs_new(int fd, uint64_t room) {
    Erofs *erofs = calloc(1, sizeof(Erofs));
    if (!erofs)
        return NULL;

    erofs->fd = fd;
    erofs->blocks = 1;
    erofs->blocks_max = MIN(room / EROFS_BLOCK, UINT32_MAX);
    erofs->gaps[0] = (Gap){ROOT_POSITION + sizeof(ErofsInode), EROFS_BLOCK - ROOT_POSITION - sizeof(ErofsInode)};
    return erofs;
}

Erofs *erofs_free(Erofs *erofs) {
    if (!erofs)
        return NULL;
    buffer_done(&erofs->stretch);
    buffer_done(&erofs->map);
    free(erofs);
    return NULL;
}

int erofs_put(const Erofs *erofs, uint64_t position, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pwrite(erofs->fd, (const char *) data + done, size - done, (off_t) (position + done));
        if (n < 0)
            return -errno;
        done += (size_t) n;
    }
    return 0;
}

int erofs_take_blocks(Erofs *erofs, uint64_t count, uint32_t *ret) {
    if (erofs->blocks + count > erofs->blocks_max)
        return -EDQUOT;
    *ret = (uint32_t) erofs->blocks;
    erofs->blocks += count;
    return 0;
}

/* What is no larger than a block never crosses into the next, as an inline tail must not. */
int erofs_place_inode(Erofs *erofs, Inode *inode, uint64_t size) {
    Gap *best = NULL, *smallest = erofs->gaps;
    uint32_t block;

    size = roundup(size, EROFS_SLOT);
    erofs->inodes++;
    for (Gap *gap = erofs->gaps; gap < erofs->gaps + GAPS; gap++) {
        if (gap->size >= size && (!best || gap->size < best->size))
            best = gap;
        if (gap->size < smallest->size)
            smallest = gap;
    }
    if (!best) {
        int r = erofs_take_blocks(erofs, howmany(size, EROFS_BLOCK), &block);
        if (r < 0)
            return r;
        best = smallest;
        *best = (Gap){(uint64_t) block * EROFS_BLOCK, roundup(size, EROFS_BLOCK)};
    }
    inode->position = best->position;
    *best = (Gap){best->position + size, best->size - size};
    return 0;
}

static size_t head_size(const Inode *inode) {
    return sizeof(ErofsInode) + (inode->opaque ? sizeof(ErofsOpaque) : 0);
}

int erofs_write_inode(const Erofs *erofs, const Inode *inode, const void *rest, size_t size) {
    struct {
        ErofsInode inode;
        ErofsOpaque opaque;
    } head = {
        {
            .format = htole16((uint16_t) (1 | inode->layout << 1)),
            .xattr_words = htole16(inode->opaque ? (sizeof(ErofsOpaque) - sizeof(head.opaque.header)) / 4 + 1 : 0),
            .mode = htole16((uint16_t) inode->mode),
            .size = htole64(inode->size),
            .block = htole32(inode->block),
            .serial = htole32((uint32_t) (inode->position / EROFS_SLOT)),
            .modified = htole64(inode->modified / USEC_PER_SEC),
            .modified_nsec = htole32((uint32_t) (inode->modified % USEC_PER_SEC * 1000)),
            .links = htole32(inode->links),
        },
        {{0},
         strlen("overlay.opaque"),
         EROFS_XATTR_USER,
         htole16(1),
         "overlay.opaque"
         "y"},
    };

    int r = erofs_put(erofs, inode->position, &head, head_size(inode));
    return r < 0 ? r : erofs_put(erofs, inode->position + head_size(inode), rest, size);
}

static size_t inline_size(const Inode *inode) {
    return inode->layout == EROFS_LAYOUT_INLINE ? inode->size % EROFS_BLOCK : 0;
}

static int place_flat(Erofs *erofs, Inode *inode, size_t size) {
    bool is_root = S_ISDIR(inode->mode) && !erofs->has_root;
    size_t tail = size % EROFS_BLOCK;

    inode->size = size;
    inode->layout =
        tail > 0 && head_size(inode) + tail <= EROFS_BLOCK && !is_root ? EROFS_LAYOUT_INLINE : EROFS_LAYOUT_PLAIN;
    int r = size > inline_size(inode)
                ? erofs_take_blocks(erofs, howmany(size - inline_size(inode), EROFS_BLOCK), &inode->block)
                : 0;
    if (r < 0 || !is_root)
        return r < 0 ? r : erofs_place_inode(erofs, inode, head_size(inode) + inline_size(inode));

    erofs->has_root = true;
    erofs->inodes++;
    inode->opaque = false;
    inode->position = ROOT_POSITION;
    return 0;
}

static int write_flat(const Erofs *erofs, const Inode *inode, const char *data) {
    size_t in_blocks = inode->size - inline_size(inode);

    int r = erofs_put(erofs, (uint64_t) inode->block * EROFS_BLOCK, data, in_blocks);
    return r < 0 ? r : erofs_write_inode(erofs, inode, data + in_blocks, inline_size(inode));
}

int erofs_add(Erofs *erofs, Inode *inode, const void *data, size_t size) {
    int r = place_flat(erofs, inode, size);

    return r < 0 ? r : write_flat(erofs, inode, data);
}

int erofs_add_elsewhere(Erofs *erofs, Inode *inode, uint64_t size, uint32_t block) {
    inode->layout = EROFS_LAYOUT_PLAIN;
    inode->size = size;
    inode->block = block;
    return erofs_place_inode(erofs, inode, sizeof(ErofsInode)) ?: erofs_write_inode(erofs, inode, "", 0);
}

int erofs_update_links(Erofs *erofs, const Inode *inode) {
    return erofs_write_inode(erofs, inode, "", 0);
}

static uint8_t type_of(mode_t mode) {
    return S_ISDIR(mode)   ? EROFS_TYPE_DIRECTORY
           : S_ISLNK(mode) ? EROFS_TYPE_LINK
           : S_ISCHR(mode) ? EROFS_TYPE_CHARACTER
                           : EROFS_TYPE_FILE;
}

static int format_directory(const Dirent *entries, size_t count, Buffer *text) {
    static const char zeros[EROFS_BLOCK];

    for (size_t first = 0, end = 0; first < count; first = end) {
        for (size_t used = 0; end < count && (used += sizeof(ErofsDirent) + strlen(entries[end].name)) <= EROFS_BLOCK;)
            end++;

        buffer_append(text, zeros, roundup(text->size, EROFS_BLOCK) - text->size);
        for (size_t i = first, offset = (end - first) * sizeof(ErofsDirent); i < end;
             offset += strlen(entries[i++].name))
            buffer_append(text,
                          &(ErofsDirent){htole64(entries[i].inode->position / EROFS_SLOT), htole16((uint16_t) offset),
                                         type_of(entries[i].inode->mode)},
                          sizeof(ErofsDirent));
        for (size_t i = first; i < end; i++)
            buffer_append_string(text, entries[i].name);
    }
    return text->failed ? -ENOMEM : 0;
}

int erofs_place_directory(Erofs *erofs, Inode *inode, const Dirent *entries, size_t count) {
    AUTO(buffer_done) Buffer text = {0};

    int r = format_directory(entries, count, &text);
    return r < 0 ? r : place_flat(erofs, inode, text.size);
}

int erofs_write_directory(Erofs *erofs, const Inode *inode, const Dirent *entries, size_t count) {
    AUTO(buffer_done) Buffer text = {0};

    int r = format_directory(entries, count, &text);
    return r < 0 ? r : write_flat(erofs, inode, buffer_data(&text));
}

int erofs_finish(Erofs *erofs) {
    ErofsSuper super = {
        .magic = htole32(EROFS_MAGIC),
        .block_bits = EROFS_BLOCK_BITS,
        .root = htole16(ROOT_POSITION / EROFS_SLOT),
        .inodes = htole64(erofs->inodes),
        .blocks = htole32((uint32_t) erofs->blocks),
        .features = htole32(EROFS_FEATURES),
        .algorithms = htole16(1),
        .lz4 = {htole16(sizeof(super.lz4) - sizeof(super.lz4.size)), htole16(UINT16_MAX),
                htole16(STRETCH / EROFS_BLOCK)},
    };

    int r = erofs_put(erofs, EROFS_SUPER_POSITION, &super, sizeof(super));
    return r >= 0 && ftruncate(erofs->fd, (off_t) erofs_size(erofs)) < 0 ? -errno : r;
}

uint64_t erofs_size(const Erofs *erofs) {
    return erofs->blocks * EROFS_BLOCK;
}
