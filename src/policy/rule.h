#pragma once

/* One word of Allow=, Deny= or ExpectDenied=: hosts and ports. docs/network.md has the syntax. */

#include "policy/address.h"

#define HOST_LENGTH_MAX 253
#define RULE_LENGTH_MAX 1024

/* The process that wants something, and its command. 0 for what is not known. */
typedef struct Origin {
    uint32_t process, handle;
} Origin;

/* Where a task wants to go. */
typedef struct Target {
    char host[HOST_LENGTH_MAX + 1]; /* a name in lower case without a final dot, or the address as text */
    Address address;                /* only if the host is an address */
    uint16_t port;                  /* 0 for a protocol that has none */
    Origin origin;                  /* for the record: no decision depends on it */
} Target;

typedef struct TargetText {
    char text[HOST_LENGTH_MAX + sizeof("[]:65535")];
} TargetText;

/* Takes a name or an address, in any letter case. False if the bytes are neither. */
bool target_set(Target *target, const char *host, size_t size, uint16_t port);
/* HOST, HOST:PORT or [IPV6]:PORT. */
bool target_parse(Target *target, const char *text, size_t size, uint16_t default_port);
Target target_of_address(const Address *address, uint16_t port);
TargetText target_format(const Target *target);
/* Whether it is localhost or a name below that. */
bool target_is_localhost(const Target *target);

typedef enum RuleKind {
    RULE_ANY,
    RULE_NAME,
    RULE_BELOW, /* every name that ends in a dot and this one */
    RULE_RANGE,
} RuleKind;

typedef struct Ports {
    uint16_t first, last;
} Ports;

/* What a rule without a port means. */
typedef enum DefaultPorts {
    DEFAULT_PORTS_WEB, /* 80 and 443, for what grants */
    DEFAULT_PORTS_ALL,
} DefaultPorts;

typedef struct Rule {
    RuleKind kind;
    char name[HOST_LENGTH_MAX + 1];
    Range range;
    Ports ports[2];
    bool has_ports;
    bool is_option; /* a caller gave it */
} Rule;

typedef struct RuleText {
    char text[HOST_LENGTH_MAX + sizeof("*.:65535-65535")];
} RuleText;

typedef struct Rules {
    Rule *items;
    size_t count;
} Rules;

/* ASCII only. */
int rule_parse(const char *text, DefaultPorts default_ports, Rule *ret, Error *error);
/* The one spelling of a rule, which rule_parse() reads back. */
RuleText rule_format(const Rule *rule);
/* Reads what a person wrote, which may hold an international name, and gives that spelling. In rule-input.c. */
int rule_normalize(const char *text, RuleText *ret, Error *error);
/* Converts an international name to punycode, which the caller frees. In rule-input.c. */
int host_to_ascii(const char *host, char **ret, Error *error);

bool rule_matches_host(const Rule *rule, const Target *target);
bool rule_matches(const Rule *rule, const Target *target);
/* Whether the outer rule matches all the hosts of the inner one, whatever their ports. */
bool rule_covers_hosts(const Rule *outer, const Rule *inner);

void rules_done(Rules *rules);
int rules_add(Rules *rules, const char *text, DefaultPorts default_ports, bool is_option, Error *error);
/* The first that matches, or NULL. */
const Rule *rules_find(const Rules *rules, const Target *target);
/* Whether, on each port of the rule, one of the rules matches all of its hosts. */
bool rules_cover(const Rules *rules, const Rule *rule);
