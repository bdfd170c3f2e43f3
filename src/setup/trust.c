#include "setup/trust.h"

#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/library.h"
#include "policy/grant.h"
#include "setup/mounts.h"
#include "setup/root.h"
#include "unit/image.h"
#include "wire/job.h"

#define CERTS "/etc/ssl/certs"
/* On the stage: what is laid over the host's CERTS. */
#define LAYER "trust"
#define GIT_HELPER "/etc/cordon/git-credential"
#define BUNDLE_SIZE_MAX (16 * MIB)

/* clang-format off */
#define FUNCTIONS(X) \
    X(BIO_free) X(BIO_new_mem_buf) X(CRYPTO_free) X(PEM_read_bio) X(PEM_read_bio_X509) X(SHA1) X(X509_free) \
    X(X509_subject_name_hash)
/* clang-format on */
LIBRARY(crypto, LIBCRYPTO_SONAME, FUNCTIONS)

static int put(const char *path, mode_t mode, const Buffer *contents, Error *error) {
    int r = contents->failed ? -ENOMEM : file_make_parents(AT_FDCWD, path, 0755);

    if (r >= 0)
        r = file_create(AT_FDCWD, path, mode, buffer_data(contents), contents->size);
    return r < 0 ? error_errno(error, r, "cannot write %s", path) : 0;
}

static void append_number(Buffer *buffer, uint64_t number, size_t size) {
    while (size-- > 0)
        buffer_append(buffer, &(uint8_t){(uint8_t) (number >> (8 * size))}, 1);
}

static void append_counted(Buffer *buffer, size_t count_size, const void *data, size_t size) {
    append_number(buffer, size, count_size);
    buffer_append(buffer, data, size);
}

/* Java reads no PEM. This is its JKS format, whose checksum is keyed by the well-known password of cacerts. */
static void build_keystore(const Buffer *bundle, Buffer *keystore) {
    AUTO(buffer_done) Buffer entries = {0}, digested = {0};
    unsigned char digest[SHA_DIGEST_LENGTH], *der;
    char *kind, *headers;
    unsigned count = 0;
    long size;

    BIO *input = crypto.BIO_new_mem_buf(buffer_data(bundle), (int) bundle->size);
    while (input && crypto.PEM_read_bio(input, &kind, &headers, &der, &size) == 1) {
        if (streq(kind, PEM_STRING_X509)) {
            Name alias = name_format("certificate%u", ++count);

            append_number(&entries, 2, 4); /* a trusted certificate */
            append_counted(&entries, 2, alias.text, strlen(alias.text));
            append_number(&entries, 0, 8); /* its date */
            append_counted(&entries, 2, "X.509", strlen("X.509"));
            append_counted(&entries, 4, der, (size_t) size);
        }
        crypto.CRYPTO_free(kind, NULL, 0);
        crypto.CRYPTO_free(headers, NULL, 0);
        crypto.CRYPTO_free(der, NULL, 0);
    }
    crypto.BIO_free(input);

    append_number(keystore, UINT64_C(0xfeedfeed00000002), 8);
    append_number(keystore, count, 4);
    buffer_append(keystore, buffer_data(&entries), entries.size);
    for (const char *c = "changeit"; *c; c++)
        append_number(&digested, (uint8_t) *c, 2);
    buffer_append_string(&digested, "Mighty Aphrodite");
    buffer_append(&digested, buffer_data(keystore), keystore->size);
    keystore->failed |= count == 0 || entries.failed || digested.failed ||
                        !crypto.SHA1((const unsigned char *) buffer_data(&digested), digested.size, digest);
    buffer_append(keystore, digest, sizeof(digest));
}

/* The name under which OpenSSL looks for it in a directory. */
static int put_hashed(const char *directory, const Buffer *authority, Error *error) {
    BIO *input = crypto.BIO_new_mem_buf(buffer_data(authority), (int) authority->size);
    X509 *certificate = input ? crypto.PEM_read_bio_X509(input, NULL, NULL, NULL) : NULL;

    crypto.BIO_free(input);
    if (!certificate)
        return error_set(error, ERROR_FAILED, "the gate gave no valid CA certificate");

    unsigned long hash = crypto.X509_subject_name_hash(certificate);
    unsigned number = 0;
    crypto.X509_free(certificate);
    while (access(name_format(CERTS "/%08lx.%u", hash, number).text, F_OK) == 0)
        number++;
    return put(name_format("%s/%08lx.%u", directory, hash, number).text, 0644, authority, error);
}

/* Root reads nothing of an image, so it cannot tell which places this one uses, and fills them all. */
static int cover_image(const Buffer *authority, const Buffer *bundle, Error *error) {
    static const char *const bundles[] = {IMAGE_BUNDLES};
    AUTO(buffer_done) Buffer keystore = {0};

    build_keystore(bundle, &keystore);
    int r = put(STAGE_TASK IMAGE_KEYSTORE, 0644, &keystore, error);
    for (size_t i = 0; i < ELEMENTSOF(bundles) && r >= 0; i++)
        r = put(name_format(STAGE_TASK "%s", bundles[i]).text, 0644, bundle, error);
    return r < 0 ? r : put_hashed(STAGE_TASK CERTS, authority, error);
}

static int install_authority(const Message *spec, const char *certificate, Error *error) {
    AUTO(buffer_done) Buffer authority = {0}, bundle = {0}, keystore = {0};
    struct stat status;

    int r = file_read(AT_FDCWD, CERTS "/ca-certificates.crt", &bundle, BUNDLE_SIZE_MAX);
    if (r == -ENOENT)
        r = file_read(AT_FDCWD, "/etc/pki/tls/certs/ca-bundle.crt", &bundle, BUNDLE_SIZE_MAX);
    if (r < 0 && r != -ENOENT)
        return error_errno(error, r, "cannot read the host's CA certificates");
    buffer_append_string(&authority, certificate);
    buffer_printf(&bundle, "\n%s", certificate);

    if ((r = put(STAGE_TASK TASK_AUTHORITY, 0644, &authority, error)) < 0 ||
        (r = put(STAGE_TASK TASK_BUNDLE, 0644, &bundle, error)) < 0)
        return r;
    if (!image_is_on_host(spec))
        return cover_image(&authority, &bundle, error);
    /* Where a system keeps them otherwise, the variables that name the two files above have to do. */
    if (lstat(CERTS, &status) < 0 || !S_ISDIR(status.st_mode))
        return 0;

    if (access(CERTS "/java/cacerts", F_OK) == 0) {
        build_keystore(&bundle, &keystore);
        r = put(LAYER "/java/cacerts", 0644, &keystore, error);
    }
    if (r < 0 || (r = put(LAYER "/ca-certificates.crt", 0644, &bundle, error)) < 0 ||
        (r = put_hashed(LAYER, &authority, error)) < 0)
        return r;
    return mounts_overlay(LAYER, STAGE_TASK CERTS, CERTS, error);
}

static void append_sh_word(Buffer *script, const char *word) {
    buffer_append_string(script, "'");
    for (; *word; word++)
        buffer_append(script, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_append_string(script, "'");
}

/* git's own matching of a credential to a URL wants the port too, and a secret goes to any port of its hosts. */
static int install_git_helper(const Grants *grants, Error *error) {
    AUTO(buffer_done) Buffer script = {0}, configuration = {0};

    buffer_append_string(&script,
                         "#!/bin/sh\n[ \"$1\" = get ] || exit 0\n"
                         "host=$(sed -n 's/:[0-9]*$//; s/^host=//p' | tr -d '[]' | tr A-Z a-z)\ncase $host in\n");
    for (const Grant *grant = grants->items; grant < grants->items + grants->count; grant++)
        for (const Rule *rule = grant->rules.items; rule < grant->rules.items + grant->rules.count; rule++) {
            /* Of a range, only its first address. */
            buffer_append_string(&script, rule->kind == RULE_ANY ? "*" : rule->kind == RULE_BELOW ? "*." : "");
            append_sh_word(&script, rule->kind == RULE_RANGE ? address_format(&rule->range.base).text : rule->name);
            buffer_append_string(&script, ") printf 'username=%s\\npassword=%s\\n' ");
            append_sh_word(&script, grant->username);
            buffer_append_string(&script, " ");
            append_sh_word(&script, grant->placeholder);
            buffer_append_string(&script, " ;;\n");
        }
    buffer_append_string(&script, "esac\n");
    buffer_append_string(&configuration, "[credential]\n\thelper = " GIT_HELPER "\n");

    int r = put(STAGE_TASK GIT_HELPER, 0755, &script, error);
    return r < 0 ? r : put(STAGE_TASK "/etc/gitconfig", 0644, &configuration, error);
}

int trust_install(const Message *spec, const char *certificate, Error *error) {
    AUTO(grants_done) Grants grants = {0};

    int r = crypto_load(error) ?: install_authority(spec, certificate, error);
    if (r >= 0)
        r = grants_from_message(spec, &grants, error);
    return r >= 0 && grants.count > 0 ? install_git_helper(&grants, error) : r;
}
