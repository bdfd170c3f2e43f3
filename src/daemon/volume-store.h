#pragma once

/* The volumes on the host's disk. One appears and disappears by a single rename, so it is whole or not there. */

#include "policy/name.h"
#include "unit/volume.h"

typedef struct StoredVolume {
    uid_t owner;
    char name[NAME_LENGTH_MAX + 1];
    uint64_t size, created_usec;
    bool is_guests; /* of the microVM tier */
} StoredVolume;

bool volume_store_has(uid_t owner, const char *name);
bool volume_store_is_guests(uid_t owner, const char *name);
/* Everybody's, sorted. Returns their number, and an array that the caller frees. */
int volume_store_list(StoredVolume **ret, Error *error);
/* The key is the text of its credential. */
int volume_store_add(const StoredVolume *volume, const Buffer *key, Error *error);
int volume_store_remove(uid_t owner, const char *name, Error *error);
