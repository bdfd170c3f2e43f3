#include "keeper/cipher.h"

#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sys/random.h>

#include "base/library.h"

#define BLOCK 16

#define FUNCTIONS(X) \
    X(OPENSSL_init_crypto) X(EVP_CIPHER_fetch) X(EVP_CIPHER_CTX_new) X(EVP_EncryptInit_ex2) X(EVP_EncryptUpdate)

LIBRARY(crypto, LIBCRYPTO_SONAME, FUNCTIONS)

static EVP_CIPHER_CTX *shared;

static int load(Error *error) {
    int r = crypto_load(error);
    if (r < 0)
        return r;

    (void) crypto.OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
                                          OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS,
                                      NULL);
    const EVP_CIPHER *cipher = crypto.EVP_CIPHER_fetch(NULL, "AES-256-CTR", NULL);
    EVP_CIPHER_CTX *context = cipher ? crypto.EVP_CIPHER_CTX_new() : NULL;
    if (!context || !crypto.EVP_EncryptInit_ex2(context, cipher, NULL, NULL, NULL))
        return error_set(error, ERROR_FAILED, "libcrypto does not give AES-256-CTR");
    shared = context;
    return 0;
}

int cipher_make_key(Key *ret, Error *error) {
    int r = shared ? 0 : load(error);

    if (r >= 0 && getrandom(ret, sizeof(Key), 0) != sizeof(Key))
        r = error_errno(error, errno, "cannot make a key");
    return r;
}

int cipher_apply(const Key *key, uint64_t offset, const void *in, void *out, size_t size) {
    uint64_t counter[] = {0, htobe64(offset / BLOCK)};
    unsigned char passed[BLOCK] = {0};
    int n;

    if (size > INT_MAX || !crypto.EVP_EncryptInit_ex2(shared, NULL, key->bytes, (void *) counter, NULL) ||
        !crypto.EVP_EncryptUpdate(shared, passed, &n, passed, (int) (offset % BLOCK)) ||
        !crypto.EVP_EncryptUpdate(shared, out, &n, in, (int) size))
        return -EIO;
    return 0;
}
