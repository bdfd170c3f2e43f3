#pragma once

/* The tree of one layer, built from entries in any order. It exists in memory and in the layer's file alone: no path
 * of an entry is ever given to the kernel.
 *
 * Owners, attributes, and setuid and setgid bits have no way in. The owner may read every file and use every directory,
 * as root could. */

#include "base/error.h"
#include "erofs/erofs.h"

#define LAYER_ENTRIES_MAX 2000000
#define LAYER_DEPTH_MAX 512

typedef struct Layer Layer;

typedef struct Entry {
    const char *path;
    mode_t mode;        /* a file, a directory or a link; without a type, a hard link */
    const char *target; /* of either kind of link */
    uint64_t size, modified;
    bool of_layer; /* its path may be absolute, and a name that starts with ".wh." is a whiteout */
} Entry;

/* Borrows an empty file, which may grow to `room`. Past that, calls give -EDQUOT. */
Layer *layer_new(int fd, uint64_t room);
Layer *layer_free(Layer *layer);
DEFINE_CLEANUP(Layer *, layer_free)

/* It replaces an earlier entry of that path. A file's contents must follow. */
int layer_add(Layer *layer, const Entry *entry, Error *error);
int layer_append(Layer *layer, const char *data, size_t size, Error *error);
/* Whether it hides all the layers below it, which overlayfs cannot be told of a root. */
bool layer_is_opaque(const Layer *layer);
/* Gives the file's size. */
int layer_finish(Layer *layer, uint64_t *ret_size, Error *error);
