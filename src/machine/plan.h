#pragma once

/* What the programs on both sides of a microVM's wall agree on. docs/architecture.md has the design.
 *
 * The guest has scratch and its volumes as disks, two serial ports to the keeper, and the *shelf*: one read-only disk
 * with an EROFS file system in each of its slots. */

#include "base/macro.h"
#include "config.h"

/* The serial numbers of its disks. cordon-boot names them so under DISK_PREFIX, and the slots SHELF-NUMBER. */
#define DISK_SHELF "shelf"
#define DISK_SCRATCH "scratch"
#define DISK_VOLUME "volume-" /* and its place among the task's */
#define DISK_PREFIX "/dev/disk-"

/* As much as EROFS can address. */
#define SLOT_SIZE (16 * TIB)
enum {
    SLOT_SYSTEM,      /* the host's /usr and the links to it: the guest's root */
    SLOT_FILES,       /* MACHINE_FILES */
    SLOT_FIRST_LAYER, /* the image's, in the order of the spec */
};

enum {
    PORT_INIT = 1, /* the keeper's stream to cordon-init */
    PORT_CALLS,    /* see call.h */
};

/* What setup has made for this task, at the same path in QEMU's root and in the guest's: FILES_SPEC, and the stage's
 * directories of the task's /etc, of what lies under an image, and of each of ReadOnlyPaths=. */
#define MACHINE_FILES "/files"
#define FILES_SPEC "spec"

/* QEMU's network, around the addresses of wire/addresses.h. */
#define MACHINE_IPV4_NETWORK "192.0.0.0/29"
#define MACHINE_IPV4_MASK "255.255.255.248"
#define MACHINE_IPV4_ROUTER "192.0.0.6"
#define MACHINE_IPV6_NETWORK "fd63:6f72:646f:6e00::/64"
#define MACHINE_IPV6_ROUTER "fd63:6f72:646f:6e00::6"
/* On the loopback of the task's namespace, this leads to the guest's GATE_PORT. A visitor first sends the port that it
 * wants, in two bytes, big-endian. */
#define MACHINE_VISIT_PORT 2

/* The files that all microVMs start from. There is one set, which cordon-setup replaces when its stamp is out of date
 * or its mark is not empty. */
#define STOCK_DIR CORDON_STATE_DIR "/microvm/v1"
#define STOCK_KERNEL "kernel"
#define STOCK_INITRAMFS "initramfs"
#define STOCK_SYSTEM "system" /* a catalog */
#define STOCK_STAMP "stamp"
#define STOCK_MARK "mark"

/* The descriptors of cordon-stock, whose argument is the directory of the kernel's modules. */
enum {
    STOCK_FD_INITRAMFS,
    STOCK_FD_SYSTEM,
    STOCK_FD_LOG,
    STOCK_FD_COUNT,
};

/* The descriptors of cordon-lend, whose argument is the number of layers. */
enum {
    LEND_FD_QEMU = 3,
    LEND_FD_MARK,
    LEND_FD_SYSTEM,
    LEND_FD_FIRST_LAYER,
};
