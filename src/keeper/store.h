#pragma once

/* The archives that a keeper holds: snapshots, and what was copied in. They lie in blocks of one file that has no name,
 * each under a key of its own that is only in our memory. So they go with the keeper, however it ends. The keeper never
 * looks into one. */

#include "base/buffer.h"
#include "keeper/cipher.h"

typedef struct Store {
    int fd;
    uint64_t used;
    uint64_t limit; /* SnapshotSizeMax= */
    uint64_t room;  /* what the quotas let `used` reach, as cordond said last */
    uint32_t block_count;
    Buffer spare; /* the numbers of free blocks */
    uint64_t reported;
    void (*on_change)(void *userdata); /* of `used`, by enough to report */
    void *userdata;
} Store;

/* Archives form chains, newest first, which several may share. */
typedef struct Archive {
    Store *store;
    unsigned references;
    struct Archive *previous;
    char *path; /* that it stands for */
    uint64_t size;
    Buffer blocks;
    Key key;
} Archive;

/* An Archive is empty at first, and needs no key until it is not. */
Archive *archive_new(Store *store, const char *path);
/* Both take NULL. */
Archive *archive_ref(Archive *archive);
Archive *archive_unref(Archive *archive);
DEFINE_CLEANUP(Archive *, archive_unref)

/* After a failure it is empty, and its room is free. */
int archive_append(Archive *archive, const void *data, size_t size, Error *error);
void archive_clear(Archive *archive);

size_t chain_length(const Archive *newest);
/* Counting from the oldest. */
Archive *chain_at(Archive *newest, size_t index);
/* Appends a part of a chain, laid end to end from its oldest on. -ERANGE unless it lies within one Archive. */
int chain_read(const Archive *newest, uint64_t offset, size_t size, Buffer *buffer);

/* Calls on_change() if there is any change at all. */
void store_report(Store *store);
