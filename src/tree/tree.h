#pragma once

/* Trees of files as tar archives. libarchive speaks the format; the walking and the writing are done here, one path
 * component at a time from a directory descriptor, so that no link is ever followed.
 *
 * Modes, modification times, links of both kinds and holes are kept, and names are bytes. Owners, extended attributes,
 * setuid and setgid bits, devices, FIFOs and sockets are left out. Descriptors must block. The process must be in the
 * "C" locale, or libarchive would normalise names. */

#include <limits.h>

#include "base/error.h"

#define TREE_DEPTH_MAX 512
#define TREE_ENTRIES_MAX 10000000
/* The size that a file with holes may claim. */
#define TREE_SPARSE_MAX (1 * TIB)
/* All that describes one entry: its names, attributes and map of holes. */
#define TREE_HEADER_MAX (8 * MIB)

typedef struct TreeName {
    char text[NAME_MAX + 2];
} TreeName;

/* What an archive of the path calls it: its last component, or "." if that is "." or ".." or there is none. */
TreeName tree_name(const char *path);

/* Writes an archive of the path. `excludes` is NULL or ends in NULL; see tree_glob_matches(). After a failure the
 * archive has no end marker, so it cannot pass for a whole one. */
int tree_pack(int out, const char *path, const char *const *excludes, Error *error);
/* The same, with `name` in place of tree_name(path). */
int tree_pack_as(int out, const char *path, const char *name, const char *const *excludes, Error *error);

/* Writes the upper directory of an overlay that is mounted with userxattr, as a layer of an OCI image. */
int tree_pack_layer(int out, int upper, const char *const *excludes, Error *error);

/* Unpacks a hostile archive into the directory, which keeps its own mode. Directories merge. Any other entry replaces
 * a file or link of its name, but only once it is whole. Reading stops at the end marker. -EBADMSG if the
 * archive is damaged or cut short. */
int tree_unpack(int in, int directory, Error *error);
/* The same, but the archive must hold `only` and nothing beside it, and that is unpacked as `name`. Either may be ".",
 * which stands for the whole archive and for the directory itself. */
int tree_unpack_as(int in, int directory, const char *only, const char *name, Error *error);

/* Like rm -rf, also through read-only directories of one's own. A missing path is no error. */
int tree_remove(int directory, const char *path, Error *error);

/* Matches a path, relative to a tree's root, as .gitignore does: a glob without a slash against the last component,
 * any other against the whole. "**" stands for any number of components, and a final slash asks for a directory. */
bool tree_glob_matches(const char *glob, const char *path, bool is_directory);
