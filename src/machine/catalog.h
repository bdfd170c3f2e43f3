#pragma once

/* A catalog is an EROFS file system of some of the host's directories, without the contents of their files. Those have
 * their blocks from CATALOG_FIRST_BLOCK on, where slot.h reads them from the files themselves. So it takes seconds to
 * make and little room, and guests share the host's page cache.
 *
 * Format 1: the file system; a CatalogEntry for each file that is not empty, by block; their paths, each with a NUL;
 * and a CatalogEnd. Numbers are the host's. It lists only what anyone may read, all as root's. */

#include "base/error.h"

#define CATALOG_MAGIC UINT64_C(0x317461636e647263) /* "crdncat1" */
#define CATALOG_FIRST_BLOCK (UINT32_C(1) << 24)
#define CATALOG_NAMES_MAX 4000000
#define CATALOG_DEPTH_MAX 128

typedef struct CatalogEntry {
    uint32_t block, path; /* an offset into the paths */
    uint64_t size, modified_nsec;
} CatalogEntry;

typedef struct CatalogEnd {
    uint64_t magic, system_size, count, paths_size;
} CatalogEnd;

/* Writes to an empty file the catalog of those `names` in a directory that exist, with `empty` directories beside them.
 */
int catalog_write(int fd, int directory, char *const *names, char *const *empty, Error *error);
