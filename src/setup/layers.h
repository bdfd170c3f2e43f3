#pragma once

/* The read-only layers below a task's root, mounted on the stage so that root's files in them are the task's user's. */

#include "setup/privilege.h"
#include "wire/message.h"

/* Mounts the image's layers, and gives their paths, the highest first. `idmap` maps 0 to the user. */
int layers_mount(const Message *spec, int idmap, char ***ret, Error *error);
/* Shows a directory of the host as a layer. The user seems to own root's files, and can still read only those that
 * anyone may. `idmap` is of idmap_open_host(). */
int layers_mount_host(const char *source, const char *target, int idmap, Error *error);
