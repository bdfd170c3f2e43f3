#pragma once

/* The values of a task's grants, and the swap of placeholders for them. A value that has been replaced or taken away
 * is never sent again, but the last few stay among the needles, since a server can still echo them. */

#include "policy/egress.h"
#include "proxy/flow.h"
#include "proxy/redact.h"

#define SECRET_VALUE_MAX (16 * KIB)

typedef struct Secret {
    const Grant *grant;
    Buffer value;     /* empty if there is none */
    const char *lack; /* then completes "the secret NAME " */
    bool is_expired;
} Secret;

typedef struct Keyring {
    Grants grants;
    Secret secrets[GRANTS_MAX]; /* one for each grant */
    Needles needles;
} Keyring;

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is declared */
#define SECRETS_FOREACH(secret, keyring) \
    for (__typeof__(&(keyring)->secrets[0]) secret = (keyring)->secrets; \
         (secret) < (keyring)->secrets + (keyring)->grants.count; (secret)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Takes over the grants. */
void keyring_init(Keyring *keyring, Grants grants);
void keyring_done(Keyring *keyring);

/* -EINVAL for what cannot stand in a header. On failure, the secret has no value. */
int keyring_set(Keyring *keyring, Secret *secret, const char *value, size_t size);
void secret_revoke(Secret *secret);
/* For good. */
void secret_expire(Secret *secret);

/* What to take out of a target's responses: its own secrets and no others, about which it could else learn. */
Search keyring_search(const Keyring *keyring, const Target *target);
/* Refuses a request's head that has a placeholder which may not go there, or that needs a value which is gone.
 * `ret_secret` is then that one. */
Verdict keyring_check(const Keyring *keyring, const Target *target, bool is_tls, const char *uri,
                      const Headers *headers, const Secret **ret_secret);
/* Copies headers that have just passed the check, with the values in. Sets a bit in `ret_used` for each secret. */
int keyring_swap(Keyring *keyring, const Headers *from, Headers *to, uint64_t *ret_used);
