#pragma once

/* A certificate authority for one task. Its key is made here and is never written anywhere. */

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "policy/rule.h"

typedef struct Authority Authority;

int authority_new(const char *task, Authority **ret);
Authority *authority_free(Authority *authority);

/* Appends its certificate, as PEM. */
int authority_append_certificate(const Authority *authority, Buffer *buffer);
/* Gives a connection a certificate and a key for the target's name or address. */
int authority_certify(Authority *authority, const Target *target, SSL *tls);
