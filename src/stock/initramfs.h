#pragma once

#include "base/error.h"

/* Writes the archive that a microVM's kernel unpacks: cordon-boot as /init, and the modules that the guest needs from
 * that directory of a kernel's, uncompressed, as /1, /2 and so on in the order in which to load them. */
int initramfs_write(int fd, const char *modules, Error *error);
