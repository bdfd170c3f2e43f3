#pragma once

#include <sys/types.h>

#include "base/error.h"

/* A block device, which lasts while it is open here or used by the layer above it. */
typedef struct Device {
    int fd;
    dev_t number;
    char path[32];
} Device;

#define DEVICE_NONE ((Device){.fd = -1})

void device_done(Device *device);

/* A self-clearing loop device with direct I/O, read-only if the file is open so. It holds the file's description, and
 * with that any flock(). libcryptsetup would attach a buffered one, which caches everything twice. */
int loop_attach(int file, Device *ret, Error *error);
