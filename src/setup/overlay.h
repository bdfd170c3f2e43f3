#pragma once

/* The root of a task that has an image, WritableRoot= or AsRoot=. From the top, it is an overlay of
 *
 *   a directory on scratch, which takes the changes;
 *   STAGE_TASK, with the generated files and every mount point;
 *   the image's layers;
 *   STAGE_BELOW, with files that an image may have its own of.
 *
 * A directory in a higher layer hides a link in a lower one, so no path that setup uses can lead through an image's
 * link. A layer ends at a mount point, so each file system of the host's /usr gets an overlay of its own, whose
 * changes go into the same tree on scratch. */

#include "setup/privilege.h"
#include "wire/message.h"

/* The root without the changes, and the changes alone. */
#define STAGE_BASE "base"
#define STAGE_UPPER STAGE_SCRATCH "/upper"

/* Lays STAGE_TASK over the image and puts the result in its place, with all its mounts. `directories` are the host's
 * that the root shows. */
int overlay_build(const Message *spec, char *const *directories, User user, Error *error);
