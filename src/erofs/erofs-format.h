#pragma once

/* The structures of EROFS that are written here. Numbers are little-endian. */

#include "base/macro.h"

#define EROFS_MAGIC 0xE0F5E1E2
#define EROFS_BLOCK_BITS 12
#define EROFS_SUPER_POSITION 1024
/* Compressed data is padded in front; and it may take several blocks, as the LZ4 settings after the superblock say. */
#define EROFS_FEATURES (0x1 | 0x2)
/* An inode's number is its position in these. */
#define EROFS_SLOT ((size_t) 32)

typedef struct ErofsSuper {
    uint32_t magic, checksum, compatible_features;
    uint8_t block_bits, extra_slots;
    uint16_t root;
    uint64_t inodes, built;
    uint32_t built_nsec, blocks, inode_block, xattr_block;
    uint8_t uuid[16], name[16];
    uint32_t features;
    uint16_t algorithms;
    uint8_t reserved[42];
    struct {
        uint16_t size, distance_max, blocks_max;
        uint8_t reserved[10];
    } lz4;
} ErofsSuper;

enum {
    EROFS_LAYOUT_PLAIN,
    EROFS_LAYOUT_COMPRESSED,
    EROFS_LAYOUT_INLINE
};

/* The extended form. Its attributes follow, and then its last partial block or its map. */
typedef struct ErofsInode {
    uint16_t format, xattr_words, mode, reserved;
    uint64_t size;
    uint32_t block; /* the first; or if it is compressed, how many */
    uint32_t serial, uid, gid;
    uint64_t modified;
    uint32_t modified_nsec, links;
    uint8_t reserved2[16];
} ErofsInode;

#define EROFS_XATTR_USER 1

/* A list of one attribute: user.overlay.opaque=y. */
typedef struct ErofsOpaque {
    uint8_t header[12], name_size, prefix;
    uint16_t value_size;
    char name_and_value[16];
} ErofsOpaque;

#define EROFS_MAP_BIG_CLUSTERS 0x2

typedef struct ErofsMap {
    uint32_t reserved;
    uint16_t flags;
    uint8_t algorithms, cluster_bits, padding[8];
} ErofsMap;

enum {
    EROFS_INDEX_PLAIN,
    EROFS_INDEX_HEAD,
    EROFS_INDEX_CONTINUED
};
/* In `back` of the index after a head: the rest of it is the number of compressed blocks. */
#define EROFS_INDEX_BLOCK_COUNT 0x800

/* After the map, one for each 4K of the file's contents. */
typedef struct ErofsIndex {
    uint16_t type, offset;
    union {
        uint32_t block;
        struct {
            uint16_t back, ahead; /* to the heads around it */
        };
    };
} ErofsIndex;

enum {
    EROFS_TYPE_FILE = 1,
    EROFS_TYPE_DIRECTORY = 2,
    EROFS_TYPE_CHARACTER = 3,
    EROFS_TYPE_LINK = 7
};

/* A block of a directory holds these, and then their names. */
typedef struct __attribute__((packed)) ErofsDirent {
    uint64_t inode;
    uint16_t name_offset;
    uint8_t type, reserved;
} ErofsDirent;

_Static_assert(sizeof(ErofsSuper) == 144 && sizeof(ErofsInode) == 64 && sizeof(ErofsOpaque) == 32 &&
                   sizeof(ErofsMap) == 16 && sizeof(ErofsIndex) == 8 && sizeof(ErofsDirent) == 12,
               "the structures have no padding");
