#pragma once

/* A task's disk: ext4 on dm-crypt on a loop device on an unlinked file. Each layer is held only by the one above, so
 * when the last mount goes, the kernel frees them all, and with them the only copy of the key. */

#include <sys/types.h>

#include "base/error.h"

/* Needs a private mount namespace. */
int scratch_mount(const char *id, uint64_t size, const char *target, dev_t *ret_device, Error *error);
