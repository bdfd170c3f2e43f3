/* cordon-init is static, and every task pays for its size. OpenSSL's plain functions link a few pages, and EVP all of
 * the library. */

#include "snapshot/digest.h"

#include <stdio.h>

void hasher_init(Hasher *hasher) {
    SHA256_Init(&hasher->context);
    hasher->number = hasher->filled = 0;
}

static void end_block(Hasher *hasher) {
    static const char zeros[sizeof(hasher->block)];

    if (memcmp(hasher->block, zeros, hasher->filled) != 0) {
        while (hasher->block[hasher->filled - 1] == 0)
            hasher->filled--;
        SHA256_Update(&hasher->context, (uint64_t[]){hasher->number, hasher->filled}, 2 * sizeof(uint64_t));
        SHA256_Update(&hasher->context, hasher->block, hasher->filled);
    }
    hasher->filled = 0;
}

int hasher_add(void *userdata, uint64_t offset, const void *data, size_t size) {
    Hasher *hasher = userdata;

    for (size_t done = 0, n; done < size; done += n, offset += n) {
        size_t within = offset % sizeof(hasher->block);

        if (offset / sizeof(hasher->block) != hasher->number)
            end_block(hasher);
        hasher->number = offset / sizeof(hasher->block);
        n = MIN(size - done, sizeof(hasher->block) - within);
        memset(hasher->block + hasher->filled, 0, within - hasher->filled);
        memcpy(hasher->block + within, (const char *) data + done, n);
        hasher->filled = within + n;
    }
    return 0;
}

Digest hasher_finish(Hasher *hasher) {
    Digest digest;

    end_block(hasher);
    SHA256_Final(digest.bytes, &hasher->context);
    return digest;
}

BlobId blob_id(const char *data, size_t size) {
    unsigned char hash[SHA_DIGEST_LENGTH] = {0};
    char header[32];
    SHA_CTX context;
    BlobId id;

    if (data) {
        SHA1_Init(&context);
        SHA1_Update(&context, header, (size_t) snprintf(header, sizeof(header), "blob %zu", size) + 1);
        SHA1_Update(&context, data, size);
        SHA1_Final(hash, &context);
    }
    for (size_t i = 0; i < sizeof(hash); i++)
        snprintf(id.text + 2 * i, 3, "%02x", hash[i]);
    return id;
}
