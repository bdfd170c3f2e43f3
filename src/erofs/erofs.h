#pragma once

/* Writes an EROFS file system in one pass, as Linux 6.1 reads it: 4K blocks, LZ4 in stretches of 128K, and small files
 * beside their inodes. Everything belongs to root. The same calls give the same bytes.
 *
 * Past the room that it was given, a call fails with -EDQUOT. */

#include <sys/types.h>

#include "base/buffer.h"

#define EROFS_BLOCK ((size_t) 4096)

typedef struct Erofs Erofs;

typedef struct Inode {
    /* For the caller to set. A character device is 0:0, which overlayfs takes for a whiteout. */
    mode_t mode;
    uint32_t links;
    uint64_t modified; /* in microseconds */
    bool opaque;       /* a directory that hides those of lower layers */

    uint64_t position, size; /* no position until it is placed */
    uint32_t block;
    unsigned layout;
} Inode;

typedef struct Dirent {
    const char *name;
    const Inode *inode;
} Dirent;

/* Borrows an empty file. */
Erofs *erofs_new(int fd, uint64_t room);
Erofs *erofs_free(Erofs *erofs);

/* Adds a link, a whiteout or a small file. */
int erofs_add(Erofs *erofs, Inode *inode, const void *data, size_t size);
/* Adds a file whose bytes whoever serves the device has in a row from `block` on, past all that is written here. */
int erofs_add_elsewhere(Erofs *erofs, Inode *inode, uint64_t size, uint32_t block);
/* Adds a file, whose bytes must all follow before any other call. */
int erofs_begin_file(Erofs *erofs, Inode *inode, uint64_t size);
int erofs_append(Erofs *erofs, const char *data, size_t size);
/* How much of the file is still to come. */
uint64_t erofs_awaited(const Erofs *erofs);
/* After `links` of an inode that was added has changed. */
int erofs_update_links(Erofs *erofs, const Inode *inode);

/* A directory is placed first, the root before the others, and written when all that it names has a place. The entries
 * are in the order of strcmp(), with "." and ".." among them. */
int erofs_place_directory(Erofs *erofs, Inode *inode, const Dirent *entries, size_t count);
int erofs_write_directory(Erofs *erofs, const Inode *inode, const Dirent *entries, size_t count);

int erofs_finish(Erofs *erofs);
/* Of the file so far. */
uint64_t erofs_size(const Erofs *erofs);
