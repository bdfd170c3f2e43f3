#pragma once

/* SHA-256, by OpenSSL. */

#include <openssl/evp.h>

#include "unit/image.h"

/* A stretch of a file, or with BLOB_STREAM as its size, all that a descriptor gives. */
typedef struct Blob {
    int fd;
    uint64_t offset, size;
} Blob;

#define BLOB_STREAM UNLIMITED

/* Reads from its start, which moves on. */
ssize_t blob_read(Blob *blob, void *data, size_t size);

/* NULL if there is no memory. */
EVP_MD_CTX *hasher_new(void);
DEFINE_CLEANUP(EVP_MD_CTX *, EVP_MD_CTX_free)
/* After a failure, it is empty and so equals no hash. */
Hash hasher_finish(EVP_MD_CTX *hasher);

Hash hash_of(const void *data, size_t size);
int hash_of_blob(Blob blob, Hash *ret);
