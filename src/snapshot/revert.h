#pragma once

/* The first and the last step of a restore, and the writing that they share with the second. */

#include "snapshot/index.h"

/* Removes all that the task has written below a directory. What it has changed of the image is missing then. */
int revert_remove(Walk *walk, View *view);
/* Copies back what is missing of the image, unless `gone` has it. */
int revert_refill(Walk *walk, const View *view, const Node *gone);

/* A new file. */
typedef struct Target {
    int fd;
    uint64_t end;
} Target;

/* A ContentsHandler. */
int target_write(void *userdata, uint64_t offset, const void *data, size_t size);
int target_finish(const Target *target, uint64_t size, mode_t mode, struct timespec modified);
/* A symbolic link or a FIFO. */
int make_special(int parent, const char *name, mode_t mode, const char *target, struct timespec modified);
