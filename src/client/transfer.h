#pragma once

/* Copies between the host and a task, with the rules of cp -a: into a destination that is a directory, and otherwise
 * to its name. A source that ends in "/." stands for what it holds. */

#include "client/client.h"
#include "tree/tree.h"

/* A place on the host, settled before the task has any say. */
typedef struct Destination {
    const char *path;
    int directory;   /* the path itself, or else its parent */
    TreeName name;   /* in that; "." for the former */
    bool with_slash; /* a missing path that was written as a directory */
} Destination;

int destination_open(const char *path, Destination *ret, Error *error);
void destination_done(Destination *destination);

/* Opens the directory that holds a path's last component. */
int open_parent(const char *path);

/* Copies what a directory of the host holds to /workspace. */
int transfer_workspace(const Task *task, const char *directory, char *const *excludes, Error *error);
int transfer_in(const Task *task, const char *source, const char *path, char *const *excludes, bool baseline,
                Error *error);
int transfer_out(const Task *task, const char *path, const Destination *destination, char *const *excludes,
                 Error *error);
