#pragma once

/* What the files of this library share. */

#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "tree/tree.h"

#define TREE_CHUNK (128 * KIB)

static inline void closedirp(DIR **directory) {
    if (*directory)
        closedir(*directory);
}

/* Says "cannot VERB PATH: cause", with the middle of a long path left out. Gives the code, negative. */
int tree_error(Error *error, int code, const char *verb, const char *path);
int tree_error_too_deep(Error *error, const char *path);

/* Opens a directory, but no link to one, and if it is our own, makes sure that we may list and change it. `ret_before`
 * is how it was found. */
int tree_open_directory(int parent, const char *name, struct stat *ret_before);
/* Takes over the descriptor, or the errno that stands in its place. */
int tree_list(int fd, DIR **ret);
/* The next name but "." and "..": 1 if there is one, and 0 at the end. */
int tree_list_next(DIR *directory, const char **ret);
