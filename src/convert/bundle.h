#pragma once

/* The members of an archive that holds an image, by name. They come in any order, so unless the source can be read in
 * place, they are copied to a spool file. */

#include "convert/tar.h"

#define BUNDLE_MEMBERS_MAX 65536

typedef struct Bundle {
    Buffer members;
} Bundle;

void bundle_done(Bundle *bundle);

/* Whether an archive whose first member has this name holds an image, and not a root. */
bool bundle_starts_with(const char *name);
/* Reads the archive from its current entry on. `source` is where it began. */
int bundle_read(Bundle *bundle, Tar *tar, Blob source, int spool, uint64_t spool_max, int out, Error *error);
/* Follows links between members, and no others. */
bool bundle_find(const Bundle *bundle, const char *name, Blob *ret);
