#pragma once

/* AES-256 in counter mode. A key is for one archive, each byte of which is written once. libcrypto is loaded at the
 * first use, since most tasks have none and would start more slowly for it. */

#include "base/error.h"

typedef struct Key {
    unsigned char bytes[32];
} Key;

int cipher_make_key(Key *ret, Error *error);
/* Encrypts or decrypts what lies at an offset of the archive. `in` may be `out`. */
int cipher_apply(const Key *key, uint64_t offset, const void *in, void *out, size_t size);
