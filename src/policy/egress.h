#pragma once

/* A task's network policy, and the decisions that follow from it. They are pure functions, which the gate,
 * "cordonctl profile explain" and the tests share. A connection needs three to agree: on the target that the task
 * asked for, on the name that it presents in TLS or HTTP, and on the address that the gate would connect to.
 * On a connection that is inspected, each request needs a verdict of its own as well. */

#include "policy/package.h"
#include "policy/profile.h"

/* The values cross the wire: append only. */
typedef enum OnDenied {
    ON_DENIED_LOG,
    ON_DENIED_FREEZE,
    ON_DENIED_STOP,
} OnDenied;

typedef struct Egress {
    char profile[256];
    Rules allow, deny, ask, expect_denied;
    Rules ask_grants; /* what the profile's Ask= host rules open; `ask` is what they, and a caller's, hold */
    UrlRules allow_urls, deny_urls, ask_urls;
    Registry registries[ECOSYSTEM_COUNT];
    Rules secret_hosts;
    bool log_query_strings;
    Rules allow_private, restrict_addresses; /* ranges, on every port */
    Target proxy;                            /* its port is 0 if there is none */
} Egress;

/* X(reason, CORDON_REASON) */
#define REASONS(X) \
    X(ALLOWED, NULL) \
    X(NO_RULE, "no-rule") \
    X(DENY_RULE, "deny-rule") \
    X(ADDRESS_GUARD, "address-guard") \
    X(RESTRICTED, "restricted") \
    X(SERVER_NAME, "server-name") \
    X(PROTOCOL, "protocol") \
    X(LIMIT, "limit") \
    X(ASK, NULL) \
    X(AMBIGUOUS, "ambiguous") \
    X(PACKAGE, "package") \
    X(SECRET, "secret") \
    X(NOT_APPROVED, "not-approved")

typedef enum Reason {
#define X(reason, name) REASON_##reason,
    REASONS(X)
#undef X
} Reason;

typedef struct Verdict {
    Reason reason;
    char rule[640]; /* what decided; for a refusal it completes "blocked HOST:PORT: " */
} Verdict;

Verdict verdict_new(Reason reason, const char *format, ...) PRINTF(2, 3);
/* On anything but a DNS query to port 53, whatever the rules say. */
Verdict verdict_of_dns_port(void);
const char *reason_name(Reason reason);

static inline bool verdict_allows(const Verdict *verdict) {
    return verdict->reason == REASON_ALLOWED;
}

/* Neither allowed nor refused yet: a person decides. */
static inline bool verdict_asks(const Verdict *verdict) {
    return verdict->reason == REASON_ASK;
}

static inline bool verdict_refuses(const Verdict *verdict) {
    return !verdict_allows(verdict) && !verdict_asks(verdict);
}

/* May the task connect there? Deny= beats Ask=, which beats Allow=, and what no rule matches is denied. A URL rule
 * that grants opens the connection. */
Verdict egress_decide(const Egress *egress, const Target *target);
/* Is there any port on which it may, or may ask? Never asks. */
Verdict egress_decide_lookup(const Egress *egress, const Target *target);
/* On a connection to the target, may it ask the server for this host? `where` is the field that named it. */
Verdict egress_decide_presented(const Egress *egress, const Target *target, const Target *presented, const char *where);
/* May the gate connect to this address for an allowed target? `is_own` is what address_is_own() says. */
Verdict egress_decide_address(const Egress *egress, const Address *address, uint16_t port, bool is_own);
/* Whether a refusal is one that OnDenied= acts on. */
bool egress_is_alarm(const Egress *egress, const Target *target);

typedef enum Inspection {
    INSPECTION_NONE,
    INSPECTION_SECRETS, /* a secret's host: open TLS and HTTP, and let other protocols through */
    INSPECTION_RULES,   /* URL rules apply: nothing but HTTP requests that were decided may pass */
} Inspection;

Inspection egress_inspection(const Egress *egress, const Target *target);

typedef struct HttpRequest {
    const Target *target;
    bool is_tls;
    const char *method;
    const char *uri; /* PATH or PATH?QUERY as the task sent it, or "*" */
    size_t uri_size;
    /* Zero at first, and kept by http_request_note_header(). */
    char override[METHOD_LENGTH_MAX + 1];
    const char *fault;
} HttpRequest;

/* Call it with every header, before the decision. It looks for those that make a server use another method or URL. */
void http_request_note_header(HttpRequest *request, const char *name, const char *value);
/* The verdict on a request, on a connection that was allowed or approved. Unless it refuses, the path and query to
 * send, and to show to an approver, are appended to `ret_uri`: normalised where URL rules apply, and else unchanged.
 * After a refusal they are there if they could be read. */
Verdict egress_decide_request(const Egress *egress, const HttpRequest *request, Buffer *ret_uri);

/* Whether a task has any secret, URL rule, list of packages or Ask=. */
bool egress_needs_inspection(const Message *spec);

/* Adds the policy of a profile, with its options applied, to a task's spec. */
void egress_to_draft(const Profile *profile, Draft *draft);
int egress_from_message(const Message *spec, Egress *ret, Error *error);
/* By way of the two above, so that it cannot differ from what a gate gets. */
int egress_from_profile(const Profile *profile, Egress *ret, Error *error);
void egress_done(Egress *egress);
OnDenied egress_on_denied(const Message *spec);

int on_denied_parse(const char *text, OnDenied *ret, Error *error);
/* The value of UpstreamProxy=. */
int proxy_parse(const char *text, Target *ret, Error *error);
