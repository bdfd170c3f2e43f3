#pragma once

/* A tar archive, plain or compressed with gzip, zstd, xz or bzip2, read once from its start. */

#include <archive.h>
#include <archive_entry.h>

#include "convert/hash.h"

typedef struct Tar {
    Blob blob;
    /* It has a digest that tells whether it is whole. umoci writes such without an end marker or its last padding. */
    bool may_end_early;
    EVP_MD_CTX *hasher; /* if there is one, of the uncompressed bytes */

    struct archive *unpacker, *archive;
    struct archive_entry *entry;
    char *input, *chunk;
    uint64_t length, data_end, allowance;
    bool ended;
} Tar;

/* `blob` and `may_end_early` must be set. */
int tar_open(Tar *tar, Error *error);
void tar_done(Tar *tar);

bool tar_is_compressed(const Tar *tar);
/* Moves to the next entry: 1 if there is one, and 0 at the end. */
int tar_next(Tar *tar, Error *error);
/* The entry's path without any leading "./". */
const char *tar_name(const Tar *tar);
/* The next part of its contents, in `chunk`. */
ssize_t tar_read(Tar *tar, Error *error);
/* Sends it to the builder, unless it is a device, a FIFO or a socket. */
int tar_send_entry(Tar *tar, bool of_layer, int out, Error *error);
/* Reads what follows the last entry. */
int tar_finish(Tar *tar, Hash *ret, Error *error);
