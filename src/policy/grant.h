#pragma once

/* A grant lets a task use a secret without having it: the task gets a placeholder, and the gate puts the value in its
 * place on the way to the grant's hosts. Nothing here ever holds a value. */

#include "policy/rule.h"
#include "wire/message.h"

typedef struct Profile Profile;
typedef struct Verdict Verdict;

#define GRANTS_MAX 64
#define GRANT_USERNAME "x-access-token"
#define PLACEHOLDER_PREFIX "cordon_"
/* The prefix, then lower-case letters and digits, so that no encoding for a URL, a shell or JSON changes it. */
#define PLACEHOLDER_LENGTH 47

typedef struct Grant {
    char *name, *variable, *username, *placeholder;
    char *credential; /* "UID.NAME". A caller can give one secret two variables, so two grants may share it. */
    char **hosts, **headers, **mint, **revoke;
    bool plaintext, is_callers;
    uint64_t lifetime; /* in microseconds, or UNLIMITED */
    Rules rules;       /* the hosts, parsed; not yet in a profile */
} Grant;

typedef struct Grants {
    Grant *items;
    size_t count;
} Grants;

void grants_done(Grants *grants);
/* Appends a grant with every default. */
int grants_add(Grants *grants, const char *name, Error *error);
/* Whether each has what it needs, which only the last drop-in can tell. */
int grants_check(const Grants *grants, Error *error);

/* Adds a new placeholder to the latest grant of a spec, and the variable that holds it. */
int grant_draw_placeholder(const char *variable, Draft *spec, Error *error);
/* Checks the secrets of a profile with all its options applied, draws their placeholders, and adds them to a task's
 * spec, each with its VARIABLE=placeholder as a FIELD_ENVIRONMENT. */
int grants_to_draft(const Profile *profile, uid_t caller, Draft *spec, Error *error);
int grants_from_message(const Message *spec, Grants *ret, Error *error);

/* May the value go to this target? A refusal is the verdict on a request that holds the placeholder. */
Verdict grant_decide(const Grant *grant, const Target *target, bool is_tls);
/* Its own headers, or the usual ones. */
char *const *grant_headers(const Grant *grant);
/* Is the placeholder swapped in this header? */
bool grant_has_header(const Grant *grant, const char *name);
