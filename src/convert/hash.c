#include "convert/hash.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define CHUNK (256 * KIB)

ssize_t blob_read(Blob *blob, void *data, size_t size) {
    ssize_t n;

    /* Whoever gave us a pipe may have made it non-blocking. */
    do
        n = blob->size == BLOB_STREAM ? read(blob->fd, data, size)
                                      : pread(blob->fd, data, MIN(size, blob->size), (off_t) blob->offset);
    while (n < 0 && errno == EAGAIN && poll(&(struct pollfd){blob->fd, POLLIN}, 1, -1) >= 0);
    if (n < 0)
        return -errno;
    if (blob->size != BLOB_STREAM)
        *blob = (Blob){blob->fd, blob->offset + (uint64_t) n, blob->size - (uint64_t) n};
    return n;
}

EVP_MD_CTX *hasher_new(void) {
    AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *hasher = EVP_MD_CTX_new();

    return hasher && EVP_DigestInit_ex(hasher, EVP_sha256(), NULL) ? TAKE_PTR(hasher) : NULL;
}

Hash hasher_finish(EVP_MD_CTX *hasher) {
    unsigned char bytes[EVP_MAX_MD_SIZE];
    Hash hash = {0};

    if (hasher && EVP_DigestFinal_ex(hasher, bytes, NULL))
        for (size_t i = 0; i < HASH_LENGTH / 2; i++)
            snprintf(hash.text + 2 * i, 3, "%02x", bytes[i]);
    return hash;
}

Hash hash_of(const void *data, size_t size) {
    AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *hasher = hasher_new();

    return hasher_finish(hasher && EVP_DigestUpdate(hasher, data, size) ? hasher : NULL);
}

int hash_of_blob(Blob blob, Hash *ret) {
    AUTO(EVP_MD_CTX_freep) EVP_MD_CTX *hasher = hasher_new();
    AUTO_FREE char *chunk = malloc(CHUNK);
    ssize_t n;

    if (!hasher || !chunk)
        return -ENOMEM;
    while ((n = blob_read(&blob, chunk, CHUNK)) > 0)
        if (!EVP_DigestUpdate(hasher, chunk, (size_t) n))
            return -EIO;
    *ret = hasher_finish(hasher);
    return (int) n;
}
