#pragma once

/* Writes a patch in git's format. Whether a file is text is decided by its bytes alone. */

#include "snapshot/change.h"

typedef struct Patch {
    int out;
    Buffer pending;
    uint64_t budget; /* for all comparisons of lines */
    int result;      /* the first failure */
} Patch;

/* A file or a link, before or after. A mode of 0 stands for none. */
typedef struct Version {
    mode_t mode;
    Buffer contents;
} Version;

Patch patch_new(int out);
void patch_done(Patch *patch);
/* Writes what is pending, if that is much or if `all` is set. Returns the first failure so far. */
int patch_flush(Patch *patch, bool all);

/* Both must be of one type, unless one is none. Adds nothing if git would see no difference. */
void patch_add(Patch *patch, const char *path, const Version *old, const Version *new);
void patch_add_omission(Patch *patch, const Change *change);
