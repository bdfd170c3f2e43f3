#pragma once

/* A rule of the form METHODS URL, such as "GET,POST https://example.org/a/b?c=d". docs/secrets.md has the syntax. */

#include "policy/rule.h"
#include "policy/url.h"

#define METHOD_LENGTH_MAX 31

typedef struct UrlRule {
    char *text;          /* in its one spelling */
    char *methods, *uri; /* "*" or a list with commas; the patterns for path and query */
    bool is_tls;
    Rule hosts; /* on the rule's own ports, or else the scheme's */
} UrlRule;

typedef struct UrlRules {
    UrlRule *items;
    size_t count;
} UrlRules;

/* Where a request goes, once it is normalised. */
typedef struct Url {
    bool is_tls;
    const Target *target;
    const char *uri;
} Url;

/* Whether a value of Allow=, Deny= or Ask= is meant as one such rule, and not as a list of hosts. */
bool url_rule_is_meant(const char *text);
/* ASCII hosts only. */
int url_rule_parse(const char *text, UrlRule *ret, Error *error);
void url_rule_done(UrlRule *rule);
/* The one spelling of what a person wrote, which the caller frees. In rule-input.c. */
int url_rule_normalize(const char *text, char **ret, Error *error);

/* Surely: on the rule's own port. Perhaps: on any port if it names none, and on 80 and 443 if it names either. */
bool url_rule_reaches(const UrlRule *rule, const Target *target, Match match);
/* GET includes HEAD. */
bool url_rule_matches(const UrlRule *rule, const char *method, const Url *url, Match match);
bool url_rule_covers(const UrlRule *outer, const UrlRule *inner);

void url_rules_done(UrlRules *rules);
int url_rules_add(UrlRules *rules, const char *text, bool is_option, Error *error);
