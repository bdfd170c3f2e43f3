#include "convert/erofs.h"

#include <endian.h>
#include <errno.h>
#include <lz4.h>
#include <sys/stat.h>
#include <unistd.h>

#include "convert/erofs-format.h"

#define STRETCH (128 * KIB)
/* The superblock has only 16 bits for the root, so it goes right behind. */
#define ROOT_POSITION roundup(EROFS_SUPER_POSITION + sizeof(ErofsSuper), EROFS_SLOT)
#define GAPS 16

/* The free end of a block of inodes. */
typedef struct Gap {
    uint64_t position, size;
} Gap;

struct Erofs {
    int fd;
    uint64_t blocks, blocks_max, inodes;
    Gap gaps[GAPS];
    bool has_root;

    /* The file being added. */
    Inode *file;
    uint64_t awaited;
    bool compressed;
    Buffer stretch, map;
    char packed[EROFS_BLOCK + STRETCH];
};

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

static int put(const Erofs *erofs, uint64_t position, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t n = pwrite(erofs->fd, (const char *) data + done, size - done, (off_t) (position + done));
        if (n < 0)
            return -errno;
        done += (size_t) n;
    }
    return 0;
}

static int take_blocks(Erofs *erofs, uint64_t count, uint32_t *ret) {
    if (erofs->blocks + count > erofs->blocks_max)
        return -EDQUOT;
    *ret = (uint32_t) erofs->blocks;
    erofs->blocks += count;
    return 0;
}

/* What is no larger than a block never crosses into the next, as an inline tail must not. */
static int place_inode(Erofs *erofs, Inode *inode, uint64_t size) {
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
        int r = take_blocks(erofs, howmany(size, EROFS_BLOCK), &block);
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

static int write_inode(const Erofs *erofs, const Inode *inode, const void *rest, size_t size) {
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

    int r = put(erofs, inode->position, &head, head_size(inode));
    return r < 0 ? r : put(erofs, inode->position + head_size(inode), rest, size);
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
                ? take_blocks(erofs, howmany(size - inline_size(inode), EROFS_BLOCK), &inode->block)
                : 0;
    if (r < 0 || !is_root)
        return r < 0 ? r : place_inode(erofs, inode, head_size(inode) + inline_size(inode));

    erofs->has_root = true;
    erofs->inodes++;
    inode->opaque = false;
    inode->position = ROOT_POSITION;
    return 0;
}

static int write_flat(const Erofs *erofs, const Inode *inode, const char *data) {
    size_t in_blocks = inode->size - inline_size(inode);

    int r = put(erofs, (uint64_t) inode->block * EROFS_BLOCK, data, in_blocks);
    return r < 0 ? r : write_inode(erofs, inode, data + in_blocks, inline_size(inode));
}

int erofs_add(Erofs *erofs, Inode *inode, const void *data, size_t size) {
    int r = place_flat(erofs, inode, size);

    return r < 0 ? r : write_flat(erofs, inode, data);
}

static void add_index(Erofs *erofs, ErofsIndex index) {
    buffer_append(&erofs->map, &index, sizeof(index));
}

/* A stretch starts on a boundary of 4K, so only the end of the file falls within an index, which then marks it. */
static void index_compressed(Erofs *erofs, uint32_t block, size_t blocks, size_t size) {
    size_t whole = size / EROFS_BLOCK;

    add_index(erofs, (ErofsIndex){htole16(EROFS_INDEX_HEAD), .block = htole32(block)});
    for (size_t i = 1; i < whole; i++)
        add_index(erofs, (ErofsIndex){htole16(EROFS_INDEX_CONTINUED),
                                      .back = htole16((uint16_t) (i == 1 ? EROFS_INDEX_BLOCK_COUNT | blocks : i)),
                                      .ahead = htole16((uint16_t) (whole - i))});
    if (size % EROFS_BLOCK > 0)
        add_index(erofs, (ErofsIndex){htole16(EROFS_INDEX_PLAIN), htole16(size % EROFS_BLOCK)});
}

static int finish_file(Erofs *erofs) {
    Inode *inode = TAKE_PTR(erofs->file);

    if (erofs->map.failed)
        return -ENOMEM;
    /* Its blocks are all in a row, so if none was worth compressing, it needs no map. */
    if (erofs->compressed) {
        inode->layout = EROFS_LAYOUT_COMPRESSED;
        inode->block = (uint32_t) erofs->blocks - inode->block;
    } else
        buffer_truncate(&erofs->map, 0);

    int r = place_inode(erofs, inode, sizeof(ErofsInode) + erofs->map.size);
    return r < 0 ? r : write_inode(erofs, inode, buffer_data(&erofs->map), erofs->map.size);
}

static int write_stretch(Erofs *erofs) {
    const char *data = buffer_data(&erofs->stretch);
    size_t size = erofs->stretch.size, blocks = howmany(size, EROFS_BLOCK);
    uint32_t block;

    /* It has to save a block. The block before the output stays zero, and is its padding. */
    size_t packed = blocks < 2 ? 0
                               : (size_t) LZ4_compress_default(data, erofs->packed + EROFS_BLOCK, (int) size,
                                                               (int) ((blocks - 1) * EROFS_BLOCK));
    if (packed == 0 && size == erofs->file->size)
        return erofs_add(erofs, TAKE_PTR(erofs->file), data, size);

    int r = take_blocks(erofs, howmany(packed ?: size, EROFS_BLOCK), &block);
    if (r < 0)
        return r;
    if (packed > 0) {
        erofs->compressed = true;
        index_compressed(erofs, block, howmany(packed, EROFS_BLOCK), size);
        size = roundup(packed, EROFS_BLOCK);
        data = erofs->packed + EROFS_BLOCK - (size - packed);
    }
    for (uint32_t i = 0; packed == 0 && i < blocks; i++)
        add_index(erofs, (ErofsIndex){htole16(EROFS_INDEX_PLAIN), .block = htole32(block + i)});

    r = put(erofs, (uint64_t) block * EROFS_BLOCK, data, size);
    return r < 0 || erofs->awaited > 0 ? r : finish_file(erofs);
}

int erofs_begin_file(Erofs *erofs, Inode *inode, uint64_t size) {
    if (size == 0)
        return erofs_add(erofs, inode, "", 0);

    erofs->file = inode;
    erofs->awaited = inode->size = size;
    erofs->compressed = false;
    inode->block = size < EROFS_BLOCK ? 0 : (uint32_t) erofs->blocks;
    buffer_truncate(&erofs->map, 0);
    buffer_append(&erofs->map, &(ErofsMap){.flags = htole16(EROFS_MAP_BIG_CLUSTERS)}, sizeof(ErofsMap));
    return 0;
}

int erofs_append(Erofs *erofs, const char *data, size_t size) {
    if (size > erofs->awaited)
        return -EBADMSG;

    for (size_t part; size > 0; data += part, size -= part) {
        part = MIN(size, STRETCH - erofs->stretch.size);
        buffer_append(&erofs->stretch, data, part);
        erofs->awaited -= part;
        if (erofs->stretch.failed)
            return -ENOMEM;
        if (erofs->stretch.size < STRETCH && erofs->awaited > 0)
            continue;

        int r = write_stretch(erofs);
        if (r < 0)
            return r;
        buffer_truncate(&erofs->stretch, 0);
    }
    return 0;
}

uint64_t erofs_awaited(const Erofs *erofs) {
    return erofs->awaited;
}

int erofs_update_links(Erofs *erofs, const Inode *inode) {
    return write_inode(erofs, inode, "", 0);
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

    int r = put(erofs, EROFS_SUPER_POSITION, &super, sizeof(super));
    return r >= 0 && ftruncate(erofs->fd, (off_t) erofs_size(erofs)) < 0 ? -errno : r;
}

uint64_t erofs_size(const Erofs *erofs) {
    return erofs->blocks * EROFS_BLOCK;
}
