#pragma once

/* One slot of the shelf: a layer of an image, or a catalog with the files that it lists. */

#include "base/buffer.h"
#include "machine/catalog.h"

/* Files stay open, so that a running task keeps what it has used when the host replaces it. */
#define SLOT_OPEN_MAX 2048

typedef struct Slot {
    int fd, directory;
    uint64_t size; /* of what is read from `fd` */
    /* A catalog is mapped, so that all tasks share one copy, which the kernel can reclaim. */
    char *map;
    size_t map_size;
    uint64_t count;
    struct OpenFile {
        const CatalogEntry *entry;
        int fd;
    } * open;
    const char *stale; /* the last file that was not as it is listed */
} Slot;

/* Both borrow their descriptors. -EBADMSG if it is no catalog of this format. */
int slot_open_layer(Slot *slot, int fd);
int slot_open_catalog(Slot *slot, int fd, int directory);
void slot_done(Slot *slot);

/* Where there is nothing, it reads zeros. -ESTALE if a file has changed since it was listed. */
int slot_read(Slot *slot, uint64_t offset, char *data, size_t size);
