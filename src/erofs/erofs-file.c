/* The contents of a file, a stretch at a time. */

#include <endian.h>
#include <errno.h>
#include <lz4.h>

#include "erofs/erofs-internal.h"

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

    int r = erofs_place_inode(erofs, inode, sizeof(ErofsInode) + erofs->map.size);
    return r < 0 ? r : erofs_write_inode(erofs, inode, buffer_data(&erofs->map), erofs->map.size);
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

    int r = erofs_take_blocks(erofs, howmany(packed ?: size, EROFS_BLOCK), &block);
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

    r = erofs_put(erofs, (uint64_t) block * EROFS_BLOCK, data, size);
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
