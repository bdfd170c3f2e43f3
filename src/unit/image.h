#pragma once

/* The store of images, and what a manifest may say. docs/images.md has the format, whose version is in the path.
 *
 * A manifest is a MESSAGE_IMAGE. cordond copies its fields into a task's spec, so the two read alike. */

#include "unit/layout.h"

#define IMAGE_HOST "host"
#define IMAGE_STORE CORDON_STATE_DIR "/images/v1"
#define IMAGE_NAMES IMAGE_STORE "/names"
#define IMAGE_LAYERS IMAGE_STORE "/layers"

#define IMAGE_REGISTRY_PREFIX "docker://"
/* In CORDON_CONFIG_DIR, as containers-auth.json(5). */
#define IMAGE_LOGINS "registry-auth.json"

#define IMAGE_LAYERS_MAX 128
#define IMAGE_MANIFEST_MAX (256 * KIB)
#define IMAGE_TEXT_MAX 1024
#define HASH_LENGTH 64
#define DIGEST_PREFIX "sha256:"

/* Where the systems in images keep their CAs. A task whose gate opens TLS has its own files there. */
#define IMAGE_BUNDLES \
    "/etc/ssl/certs/ca-certificates.crt", "/etc/ssl/certs/ca-bundle.crt", "/etc/ssl/cert.pem", \
        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem"
#define IMAGE_KEYSTORE "/etc/ssl/certs/java/cacerts"

/* A SHA-256, in lower-case hexadecimal. */
typedef struct Hash {
    char text[HASH_LENGTH + 1];
} Hash;

bool hash_is_valid(const char *text);
/* The hash in "sha256:HASH", or NULL. */
const char *digest_hash(const char *digest);

Name image_layer_path(const char *hash);
int image_check(const Message *manifest, Error *error);
/* Adds what a task needs of an image. */
void image_copy(Draft *draft, const Message *manifest);

/* Whether the host's /usr is the base of the task's root. */
bool image_is_on_host(const Message *spec);
/* Whether the task's root is an overlay whose files it owns, rather than the plain view of the host. */
bool image_is_overlaid(const Message *spec);
