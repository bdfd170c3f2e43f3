#include "keeper/cipher.h"

#include <dlfcn.h>
#include <endian.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <sys/random.h>

#define TEXT_OF(number) #number
#define SONAME(version) "libcrypto.so." TEXT_OF(version)
#define BLOCK 16

#define FUNCTIONS(X) \
    X(OPENSSL_init_crypto) X(EVP_CIPHER_fetch) X(EVP_CIPHER_CTX_new) X(EVP_EncryptInit_ex2) X(EVP_EncryptUpdate)

static struct {
#define X(name) __typeof__(name) *(name);
    FUNCTIONS(X)
#undef X
    EVP_CIPHER_CTX *context;
} crypto;

static int load(Error *error) {
    void *library = dlopen(SONAME(OPENSSL_SHLIB_VERSION), RTLD_LAZY | RTLD_LOCAL);
    bool whole = library;

#define X(name) whole = whole && (crypto.name = dlsym(library, #name));
    FUNCTIONS(X)
#undef X
    if (!whole)
        return error_set(error, ERROR_FAILED, "cannot load libcrypto: %s", dlerror());

    (void) crypto.OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
                                          OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS,
                                      NULL);
    const EVP_CIPHER *cipher = crypto.EVP_CIPHER_fetch(NULL, "AES-256-CTR", NULL);
    EVP_CIPHER_CTX *context = cipher ? crypto.EVP_CIPHER_CTX_new() : NULL;
    if (!context || !crypto.EVP_EncryptInit_ex2(context, cipher, NULL, NULL, NULL))
        return error_set(error, ERROR_FAILED, "libcrypto does not give AES-256-CTR");
    crypto.context = context;
    return 0;
}

int cipher_make_key(Key *ret, Error *error) {
    int r = crypto.context ? 0 : load(error);

    if (r >= 0 && getrandom(ret, sizeof(Key), 0) != sizeof(Key))
        r = error_errno(error, errno, "cannot make a key");
    return r;
}

int cipher_apply(const Key *key, uint64_t offset, const void *in, void *out, size_t size) {
    uint64_t counter[] = {0, htobe64(offset / BLOCK)};
    unsigned char passed[BLOCK] = {0};
    int n;

    if (size > INT_MAX || !crypto.EVP_EncryptInit_ex2(crypto.context, NULL, key->bytes, (void *) counter, NULL) ||
        !crypto.EVP_EncryptUpdate(crypto.context, passed, &n, passed, (int) (offset % BLOCK)) ||
        !crypto.EVP_EncryptUpdate(crypto.context, out, &n, in, (int) size))
        return -EIO;
    return 0;
}
