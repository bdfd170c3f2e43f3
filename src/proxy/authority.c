#include "proxy/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#define LEAVES_KEPT 16
#define SECONDS_PER_DAY 86400L
#define AUTHORITY_DAYS 3650
/* Some clients refuse more than 398. */
#define LEAF_DAYS 390

DEFINE_CLEANUP(X509 *, X509_free)
DEFINE_CLEANUP(BIO *, BIO_free)
DEFINE_CLEANUP(BIGNUM *, BN_free)

typedef struct Leaf {
    char host[HOST_LENGTH_MAX + 1];
    X509 *certificate;
} Leaf;

struct Authority {
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    Leaf leaves[LEAVES_KEPT];
    size_t issued;
};

typedef struct Extension {
    int nid;
    const char *value;
} Extension;

static bool add_name(X509 *certificate, const char *field, const char *text) {
    return X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), field, MBSTRING_ASC,
                                      (const unsigned char *) text, -1, -1, 0);
}

static X509 *issue(const Authority *authority, EVP_PKEY *key, const char *name, long days,
                   const Extension *extensions) {
    AUTO(X509_freep) X509 *certificate = X509_new();
    AUTO(BN_freep) BIGNUM *serial = BN_new();
    X509 *issuer = authority->certificate ?: certificate;
    X509V3_CTX context = {0};

    /* A name too long for the subject is still among the alternative names, which are what clients read. */
    if (!certificate || !serial || !X509_set_version(certificate, X509_VERSION_3) ||
        !BN_rand(serial, 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) ||
        !BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) ||
        !X509_gmtime_adj(X509_getm_notBefore(certificate), -SECONDS_PER_DAY) ||
        !X509_gmtime_adj(X509_getm_notAfter(certificate), days * SECONDS_PER_DAY) ||
        !add_name(certificate, "O", "cordon") ||
        (strlen(name) <= ub_common_name && !add_name(certificate, "CN", name)) ||
        !X509_set_issuer_name(certificate, X509_get_subject_name(issuer)) || !X509_set_pubkey(certificate, key))
        return NULL;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; extensions->value; extensions++) {
        X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, extensions->nid, extensions->value);
        bool added = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
        if (!added)
            return NULL;
    }
    return X509_sign(certificate, authority->key, EVP_sha256()) ? TAKE_PTR(certificate) : NULL;
}

int authority_new(const char *task, Authority **ret) {
    static const Extension extensions[] = {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign,cRLSign"},
                                           {NID_subject_key_identifier, "hash"},
                                           {NID_authority_key_identifier, "keyid:always"},
                                           {0}};
    char name[ub_common_name + 1];

    Authority *authority = calloc(1, sizeof(Authority));
    if (!authority)
        return -ENOMEM;
    snprintf(name, sizeof(name), "cordon task %s", task);
    if (!(authority->key = EVP_EC_gen("P-256")) || !(authority->leaf_key = EVP_EC_gen("P-256")) ||
        !(authority->certificate = issue(authority, authority->key, name, AUTHORITY_DAYS, extensions))) {
        authority_free(authority);
        return -EIO;
    }
    *ret = authority;
    return 0;
}

Authority *authority_free(Authority *authority) {
    if (!authority)
        return NULL;
    for (size_t i = 0; i < LEAVES_KEPT; i++)
        X509_free(authority->leaves[i].certificate);
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    EVP_PKEY_free(authority->leaf_key);
    free(authority);
    return NULL;
}

int authority_append_certificate(const Authority *authority, Buffer *buffer) {
    AUTO(BIO_freep) BIO *bio = BIO_new(BIO_s_mem());
    char *data;

    if (!bio || !PEM_write_bio_X509(bio, authority->certificate))
        return -ENOMEM;
    long size = BIO_get_mem_data(bio, &data);
    buffer_append(buffer, data, (size_t) size);
    return buffer->failed ? -ENOMEM : 0;
}

static X509 *find_leaf(Authority *authority, const Target *target) {
    char alternative[sizeof("DNS:") + HOST_LENGTH_MAX];

    for (Leaf *leaf = authority->leaves; leaf < authority->leaves + LEAVES_KEPT; leaf++)
        if (leaf->certificate && streq(leaf->host, target->host) &&
            X509_cmp_current_time(X509_get0_notAfter(leaf->certificate)) > 0)
            return leaf->certificate;

    /* A Target's host has no comma, which would start another name. */
    snprintf(alternative, sizeof(alternative), "%s:%s", target->address.family ? "IP" : "DNS", target->host);
    const Extension extensions[] = {{NID_basic_constraints, "critical,CA:FALSE"},
                                    {NID_key_usage, "critical,digitalSignature"},
                                    {NID_ext_key_usage, "serverAuth"},
                                    {NID_subject_key_identifier, "hash"},
                                    {NID_authority_key_identifier, "keyid:always"},
                                    {NID_subject_alt_name, alternative},
                                    {0}};

    Leaf *leaf = &authority->leaves[authority->issued++ % LEAVES_KEPT];
    X509_free(leaf->certificate);
    memcpy(leaf->host, target->host, sizeof(leaf->host));
    return leaf->certificate = issue(authority, authority->leaf_key, target->host, LEAF_DAYS, extensions);
}

int authority_certify(Authority *authority, const Target *target, SSL *tls) {
    X509 *leaf = find_leaf(authority, target);

    return leaf && SSL_use_cert_and_key(tls, leaf, authority->leaf_key, NULL, 1) ? 0 : -EIO;
}
