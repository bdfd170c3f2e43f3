#pragma once

/* Two hashes: one to tell whether a file has changed, and git's. */

#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "base/macro.h"

typedef struct Digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
} Digest;

/* SHA-256 over the blocks of a file that are not all zeros. So a hole costs nothing, and equals the zeros in a copy.
 * Two files of one size are the same if their Digests are. */
typedef struct Hasher {
    SHA256_CTX context;
    uint64_t number; /* of the block */
    size_t filled;
    char block[4096];
} Hasher;

void hasher_init(Hasher *hasher);
/* A ContentsHandler. */
int hasher_add(void *userdata, uint64_t offset, const void *data, size_t size);
Digest hasher_finish(Hasher *hasher);

typedef struct BlobId {
    char text[2 * SHA_DIGEST_LENGTH + 1];
} BlobId;

/* With NULL, that of a file that does not exist. */
BlobId blob_id(const char *data, size_t size);
