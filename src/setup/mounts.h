#pragma once

/* The steps that a root is built from. Every target is made, with its parents, if it is missing. */

#include <sys/mount.h>

#include "base/error.h"

#define MOUNT_INERT (MS_NOSUID | MS_NODEV | MS_NOEXEC)

int mounts_new(const char *type, const char *target, unsigned long flags, const char *options, Error *error);
/* Binds one file or directory, without the mounts below it. */
int mounts_bind(const char *source, const char *target, unsigned long flags, Error *error);
/* Shows a directory of the host read-only. Unlike a bind mount, an overlay has inodes of its own, so the host's
 * sockets, FIFOs and locks in it cannot be reached. It lies over `below`, which may be empty. */
int mounts_overlay(const char *source, const char *target, const char *below, Error *error);
/* The same, with the directories that the host has mounted below it. */
int mounts_overlay_tree(const char *source, const char *target, const char *empty, Error *error);
/* The mount points below a directory, as "/REST", each after those above it. */
int mounts_list_below(const char *directory, char ***ret, Error *error);
int mounts_make_read_only(const char *target, Error *error);
/* Makes a directory the root, and lets go of every other mount. */
int mounts_enter(const char *root, Error *error);
/* A descriptor of a directory, from which ".." leads nowhere. */
int mounts_open_confined(const char *path, Error *error);
