#pragma once

/* Serves slots to QEMU as one read-only disk, in the simplest form of the NBD protocol: the old handshake, reads, and
 * simple replies. */

#include "machine/slot.h"

#define SHELF_REQUEST_SIZE 28
#define SHELF_READ_MAX (32 * MIB)

/* These append what is to be sent. */
void shelf_greet(size_t count, Buffer *out);
/* Returns 0, also if the answer is a failure; -ESHUTDOWN at the client's farewell; or -EBADMSG for anything but a read.
 */
int shelf_answer(Slot *slots, size_t count, const char request[static SHELF_REQUEST_SIZE], Buffer *out);
