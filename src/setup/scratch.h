#pragma once

/* A task's disk: ext4 on dm-crypt on a loop device on an unlinked file. Each layer is held only by the one above, so
 * when the last mount goes, the kernel frees them all, and with them the only copy of the key. */

#include "setup/loop.h"

/* Nothing here outlives a power cut, so a task's fsync() need not flush the host's disk. */
#define SCRATCH_MOUNT_OPTIONS "noinit_itable,nobarrier,errors=remount-ro"

/* Both need a private mount namespace. The first leaves the file system unmounted; the caller closes the Device, also
 * after a failure. */
int scratch_open(const char *id, uint64_t size, Device *mapping, Error *error);
int scratch_mount(const char *id, uint64_t size, const char *target, dev_t *ret_device, Error *error);
