#pragma once

/* Opens a volume: ext4 on LUKS2 on a loop device on its file. The loop device holds a lock on that file, exclusive for
 * a writer and shared for readers, so the kernel itself keeps a second writer out until the first has let go. */

#include "policy/attachment.h"
#include "setup/loop.h"
#include "wire/message.h"

#define VOLUME_MOUNT_OPTIONS "noinit_itable,errors=remount-ro"

/* Mounts it on a directory, which shows it as it is on disk. Needs a private mount namespace. */
int volume_mount(const Message *spec, const Attachment *volume, const char *target, dev_t *ret_device, Error *error);
/* The same for a volume of the microVM tier, but only as far as its mapping. */
int volume_open_for_guest(const Message *spec, const Attachment *volume, Device *ret, Error *error);
