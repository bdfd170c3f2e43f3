#pragma once

#include "base/error.h"

#define EXT4_BLOCK_SIZE 4096

/* Makes an empty ext4 without a journal, backups or lost+found. It writes a handful of blocks whatever the size, and
 * assumes nothing about the rest, which under a new key reads as noise. */
int ext4_format(const char *device, uint64_t size, Error *error);
