#pragma once

/* The files of blocks, in a directory whose name has the format's version. */

#include "base/error.h"
#include "config.h"

#define BLOCKS_DIR CORDON_STATE_DIR "/blocks/v1"
#define BLOCKS_MAX 4096
#define BLOCK_REASON_MAX 512

typedef struct Block {
    char key[80]; /* "agent.NAME" or "owner.UID" */
    char name[64], by[64];
    uint64_t since;
    char reason[BLOCK_REASON_MAX + 1];
} Block;

/* 1 if there is one, 0 if not. */
int block_read(const char *directory, const char *key, Block *ret, Error *error);
/* Both return once the change is on the disk. The second gives 1 if there was one. */
int block_write(const char *directory, const Block *block, Error *error);
int block_erase(const char *directory, const char *key, Error *error);
/* Sorted. */
int block_keys(const char *directory, char ***ret, Error *error);
