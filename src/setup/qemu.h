#pragma once

/* QEMU's command line, and the descriptors and paths that it names. */

#include "policy/limit.h"

#define QEMU_KERNEL "/boot/kernel"
#define QEMU_INITRAMFS "/boot/initramfs"

enum {
    QEMU_FD_INIT = 3,
    QEMU_FD_CALLS,
    QEMU_FD_CONSOLE,
    QEMU_FD_SHELF,
    QEMU_FD_COUNT,
};

/* Scratch and the volumes are nodes under DISK_PREFIX. */
int qemu_arguments(const Message *spec, char ***ret);
