#pragma once

/* All of a task's files at once: saving them as a pax archive, putting them back, and saying what has changed. This
 * runs inside the task, as its user, while nothing else there does. No link is ever followed.
 *
 * Where the root is an overlay, an archive holds only what differs from the image, with a character device for each
 * name that is gone. Everything is read and written through the overlay, since its layers must not change beneath it.
 */

#include <sys/types.h>

#include "base/error.h"

typedef struct Files {
    const char *root;
    int base;      /* the root as it was at the start, or negative */
    int upper;     /* with a base, a tree that has every path at which the root may differ from it */
    dev_t scratch; /* a mount of any other device, but for the overlay, is not the task's */
} Files;

/* An archive, and the directory that its paths start from. */
typedef struct Layer {
    uint64_t size; /* 0 if it could not be kept */
    const char *path;
} Layer;

/* Layers laid end to end, oldest first. */
typedef struct Layers {
    const Layer *items;
    size_t count;
    bool is_snapshot; /* made by snapshot_save(), and not for tree_unpack() */
    /* Gives exactly `size` bytes, which is at most LAYERS_READ_MAX. */
    int (*read)(void *userdata, uint64_t offset, void *data, size_t size);
    void *userdata;
} Layers;

#define LAYERS_READ_MAX (512 * KIB)

/* A file with more than this, before or after, is listed but left out of a patch. */
#define DIFF_FILE_MAX (64 * MIB)
/* All the contents in one patch, before and after. git takes no patch over 1G. */
#define DIFF_CONTENTS_MAX (512 * MIB)
#define DIFF_ENTRIES_MAX 2000000

int snapshot_save(const Files *files, int out, Error *error);
/* After a failure the files are partly back, and it can be repeated. */
int snapshot_restore(const Files *files, const Layers *snapshot, Error *error);
/* Writes how the files under a path differ from the layers over the base: as a patch, or as the lines of change.h. */
int snapshot_diff(const Files *files, const Layers *layers, const char *path, bool as_list, int out, Error *error);
