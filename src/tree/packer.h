#pragma once

/* The writing half of pack.c, for a walk of another kind. Each entry is stored under the path in `stored`. */

#include "tree/internal.h"

typedef struct Packer {
    struct archive *archive;
    struct archive_entry *entry;
    struct archive_entry_linkresolver *links;
    const char *const *excludes;
    int out, out_error;
    char *chunk;
    Buffer pending;  /* not yet written */
    Buffer stored;   /* the current entry's path in the archive */
    Buffer shown;    /* and on disk */
    size_t root_end; /* of the root's name in `stored` */
    uint64_t entries;
    void (*amend)(struct Packer *packer, const struct stat *status); /* adds to each entry, if set */
    Error *error;
} Packer;

/* `out` and `error` must be set. */
int packer_open(Packer *packer);
/* Writes the end marker. */
int packer_close(Packer *packer);
void packer_done(Packer *packer);

int packer_add_file(Packer *packer, int fd, const struct stat *status);
int packer_add_link(Packer *packer, int parent, const char *name, const struct stat *status);
/* For whatever has no contents. */
int packer_add_header(Packer *packer, const struct stat *status);
