#pragma once

/* Opens a volume: ext4 on LUKS2 on a loop device on its file. The loop device holds a lock on that file, exclusive for
 * a writer and shared for readers, so the kernel itself keeps a second writer out until the first has let go. */

#include "policy/attachment.h"
#include "wire/message.h"

/* Mounts it on a directory, which shows it as it is on disk. Needs a private mount namespace. */
int volume_mount(const Message *spec, const Attachment *volume, const char *target, dev_t *ret_device, Error *error);
