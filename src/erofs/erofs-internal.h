#pragma once

#include "erofs/erofs-format.h"
#include "erofs/erofs.h"

#define STRETCH (128 * KIB)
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

int erofs_put(const Erofs *erofs, uint64_t position, const void *data, size_t size);
int erofs_take_blocks(Erofs *erofs, uint64_t count, uint32_t *ret);
/* The size counts what follows the inode too. */
int erofs_place_inode(Erofs *erofs, Inode *inode, uint64_t size);
int erofs_write_inode(const Erofs *erofs, const Inode *inode, const void *rest, size_t size);
