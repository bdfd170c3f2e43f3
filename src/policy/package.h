#pragma once

/* AllowPyPI= and AllowNpm=: which requests to a registry fetch a package that the profile names. */

#include "policy/url-rule.h"

typedef enum Ecosystem {
    ECOSYSTEM_PYPI,
    ECOSYSTEM_NPM,
    ECOSYSTEM_COUNT,
} Ecosystem;

typedef struct Registry {
    char **packages; /* NAME, or with a version; none if the profile does not use this registry */
    UrlRules places; /* the index, then where else files are: each a GET rule for all below a URL */
} Registry;

/* "AllowPyPI" or "AllowNpm". */
const char *ecosystem_key(Ecosystem ecosystem);
/* Appends one word of that key in its one spelling. */
int package_normalize(Ecosystem ecosystem, const char *word, Buffer *ret, Error *error);

/* Adds a place, given as a URL. */
int registry_add_place(Registry *registry, const char *url, Error *error);
void registry_done(Registry *registry);

/* Whether some server might take the URL for one of the registry's. */
bool registry_claims(const Registry *registry, const Url *url);
/* The item that allows the request. If there is none, NULL, and `why` completes "AllowPyPI= …". */
const char *registry_admits(const Registry *registry, Ecosystem ecosystem, const char *method, const Url *url,
                            Buffer *why);
