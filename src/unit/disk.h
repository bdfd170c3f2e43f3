#pragma once

/* The room that tasks take on the host's disk, in files without names under CORDON_SCRATCH_DIR. */

#include "base/error.h"
#include "wire/message.h"

/* All that a task may come to take there. cordond counts it against ScratchMax= for as long as any of the task is left.
 */
uint64_t disk_charge_of(const Message *spec);

/* The free room of a directory's file system, less the DiskReserve= that is given. */
int disk_spare(const char *directory, uint64_t reserve, uint64_t *ret, Error *error);
/* Gives ERROR_HOST_DISK_FULL. */
int disk_refuse(const char *directory, const char *what, uint64_t size, uint64_t spare, Error *error);
/* The same, unless that much more can be put in a directory and DiskReserve= stay free. */
int disk_check_room(const char *directory, const char *what, uint64_t size, Error *error);
/* A new file of that size, with its room reserved unless the host overcommits. `what` comes before the size in an
 * Error, as in "ScratchSize=". */
int disk_reserve(const char *what, uint64_t size, Error *error);
/* A new, empty file. Whoever fills it answers for the room. */
int disk_open(Error *error);
