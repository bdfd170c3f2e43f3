#pragma once

#include <sys/types.h>

#include "base/error.h"

#define EXT4_BLOCK_SIZE 4096

/* Makes an empty ext4 without a journal, backups or lost+found. It writes a handful of blocks whatever the size, and
 * assumes nothing about the rest, which under a new key reads as noise. */
int ext4_format(const char *device, uint64_t size, Error *error);
/* The same with a journal, lost+found, and one directory that belongs to a user and to the group of that number. */
int ext4_format_lasting(const char *device, uint64_t size, const char *directory, uid_t owner, Error *error);
