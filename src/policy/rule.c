#include "policy/rule.h"

#include <stdio.h>

#include "base/text.h"

#define LABEL_LENGTH_MAX 63
#define FORMS "example.org, *.example.org, example.org:8080, 192.0.2.0/24:22 or [2001:db8::1]:443"

/* A resolver would read such a name as an address: 2130706433, 127.1, 0x7f.0x1. */
static bool label_is_number(const char *label) {
    const char *hex = startswith(label, "0x");

    return hex ? !hex[strspn(hex, DIGITS "abcdef")] : !label[strspn(label, DIGITS)];
}

static bool name_normalize(const char *text, size_t size, char ret[static HOST_LENGTH_MAX + 1]) {
    size_t label = 0;

    if (size > 0 && text[size - 1] == '.')
        size--;
    if (size > HOST_LENGTH_MAX)
        return false;

    for (size_t i = 0; i < size; i++) {
        ret[i] = (char) (text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
        if (ret[i] == '.' && i > label)
            label = i + 1;
        else if (!ret[i] || !strchr(LOWERCASE DIGITS "-_", ret[i]) || i - label >= LABEL_LENGTH_MAX)
            return false;
    }
    ret[size] = 0;
    return !label_is_number(ret + label);
}

static bool port_parse(const char *text, size_t size, uint16_t *ret) {
    unsigned port = 0;

    for (size_t i = 0; i < size; i++)
        if (text[i] < '0' || text[i] > '9' || (port = port * 10 + (unsigned) (text[i] - '0')) > UINT16_MAX)
            return false;
    *ret = (uint16_t) port;
    return port > 0;
}

typedef struct Parts {
    const char *host, *port; /* the port is NULL if there is none */
    size_t host_size, port_size;
} Parts;

static bool split(const char *text, size_t size, Parts *ret) {
    const char *end = text + size, *colon = memchr(text, ':', size);

    *ret = (Parts){.host = text, .host_size = size};
    if (size > 0 && text[0] == '[') {
        const char *close = memchr(text, ']', size);
        if (!close || !colon || colon > close || (close + 1 < end && close[1] != ':'))
            return false;
        *ret = (Parts){.host = text + 1, .host_size = (size_t) (close - text - 1)};
        colon = close + 1 < end ? close + 1 : NULL;
    } else if (colon && colon == memrchr(text, ':', size))
        ret->host_size = (size_t) (colon - text);
    else
        colon = NULL;

    if (colon) {
        ret->port = colon + 1;
        ret->port_size = (size_t) (end - ret->port);
    }
    return true;
}

Target target_of_address(const Address *address, uint16_t port) {
    Target target = {.address = *address, .port = port};

    snprintf(target.host, sizeof(target.host), "%s", address_format(address).text);
    return target;
}

bool target_set(Target *target, const char *host, size_t size, uint16_t port) {
    char text[INET6_ADDRSTRLEN] = "";
    Target result = {.port = port};
    Address address;

    if (size < sizeof(text) && !memchr(host, 0, size))
        memcpy(text, host, size);
    if (address_parse(text, &address))
        result = target_of_address(&address, port);
    else if (!name_normalize(host, size, result.host))
        return false;
    *target = result;
    return true;
}

bool target_parse(Target *target, const char *text, size_t size, uint16_t default_port) {
    uint16_t port = default_port;
    Parts parts;

    return split(text, size, &parts) && (!parts.port || port_parse(parts.port, parts.port_size, &port)) &&
           target_set(target, parts.host, parts.host_size, port);
}

TargetText target_format(const Target *target) {
    TargetText result;

    if (target->port == 0)
        snprintf(result.text, sizeof(result.text), "%s", target->host);
    else
        snprintf(result.text, sizeof(result.text), target->address.family == AF_INET6 ? "[%s]:%u" : "%s:%u",
                 target->host, target->port);
    return result;
}

static bool name_is_below(const char *name, const char *parent) {
    size_t length = strlen(name), parent_length = strlen(parent);

    return length > parent_length && name[length - parent_length - 1] == '.' &&
           streq(name + length - parent_length, parent);
}

bool target_is_localhost(const Target *target) {
    return streq(target->host, "localhost") || name_is_below(target->host, "localhost");
}

static bool ports_parse(const char *text, size_t size, Ports *ret) {
    const char *dash = memchr(text, '-', size);

    if (size == 1 && text[0] == '*') {
        *ret = (Ports){0, UINT16_MAX};
        return true;
    }
    if (!dash)
        return port_parse(text, size, &ret->first) && port_parse(text, size, &ret->last);
    return port_parse(text, (size_t) (dash - text), &ret->first) &&
           port_parse(dash + 1, (size_t) (text + size - dash - 1), &ret->last) && ret->first <= ret->last;
}

static int refuse_url(const char *text, Error *error) {
    const char *scheme = strstr(text, "://"), *host = scheme ? scheme + 3 : text;
    size_t length = strcspn(host, "/?#");

    return error_set(error, ERROR_INVALID_ARGUMENT,
                     "\"%.200s\" is a URL, which needs a method and a line of its own, as in GET %s%.200s%s; for the "
                     "whole host write %.*s",
                     text, scheme ? "" : "https://", text, host[length] ? "" : "/**",
                     (int) MIN(length, HOST_LENGTH_MAX), host);
}

static int parse_hosts(const char *text, const char *hosts, Rule *rule, Error *error) {
    const char *parent = startswith(hosts, "*."), *name = parent ?: hosts;

    if (streq(hosts, "*")) {
        rule->kind = RULE_ANY;
        return 0;
    }
    if (strchr(hosts, ':') || (hosts[0] && strspn(hosts, DIGITS ".") == strcspn(hosts, "/"))) {
        rule->kind = RULE_RANGE;
        return range_parse(hosts, &rule->range, error);
    }
    if (strchr(hosts, '/'))
        return refuse_url(text, error);
    if (strchr(name, '*'))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "in \"%.200s\", * can only be the whole first label, as in *.example.org", text);
    if (!name_normalize(name, strlen(name), rule->name))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.200s\" is not a rule, such as " FORMS, text);
    rule->kind = parent ? RULE_BELOW : RULE_NAME;
    return 0;
}

int rule_parse(const char *text, DefaultPorts default_ports, Rule *ret, Error *error) {
    Rule rule = {.ports = {{80, 80}, {443, 443}}};
    char hosts[RULE_LENGTH_MAX + 1];
    Parts parts;

    if (strlen(text) > RULE_LENGTH_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a rule is longer than %d bytes", RULE_LENGTH_MAX);
    if (strstr(text, "://"))
        return refuse_url(text, error);
    if (!split(text, strlen(text), &parts))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.200s\" is not a rule, such as " FORMS, text);

    snprintf(hosts, sizeof(hosts), "%.*s", (int) parts.host_size, parts.host);
    int r = parse_hosts(text, hosts, &rule, error);
    if (r < 0)
        return r;

    if (parts.port) {
        if (strchr(parts.port, '/'))
            return refuse_url(text, error);
        if (!ports_parse(parts.port, parts.port_size, &rule.ports[0]))
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "in \"%.200s\", \":\" needs a port of 1 to 65535, a range such as 8000-8999, or *", text);
        rule.ports[1] = rule.ports[0];
        rule.has_ports = true;
    } else if (default_ports == DEFAULT_PORTS_ALL)
        rule.ports[0] = rule.ports[1] = (Ports){0, UINT16_MAX};
    *ret = rule;
    return 0;
}

RuleText rule_format(const Rule *rule) {
    const Ports *ports = &rule->ports[0];
    char suffix[sizeof(":65535-65535")] = "";
    RuleText result;

    if (rule->has_ports && ports->first == 0)
        snprintf(suffix, sizeof(suffix), ":*");
    else if (rule->has_ports && ports->first == ports->last)
        snprintf(suffix, sizeof(suffix), ":%u", ports->first);
    else if (rule->has_ports)
        snprintf(suffix, sizeof(suffix), ":%u-%u", ports->first, ports->last);

    if (rule->kind == RULE_RANGE)
        snprintf(result.text, sizeof(result.text),
                 rule->has_ports && rule->range.base.family == AF_INET6 ? "[%s]%s" : "%s%s",
                 range_format(&rule->range).text, suffix);
    else
        snprintf(result.text, sizeof(result.text), "%s%s%s",
                 rule->kind == RULE_ANY     ? "*"
                 : rule->kind == RULE_BELOW ? "*."
                                            : "",
                 rule->name, suffix);
    return result;
}

bool rule_matches_host(const Rule *rule, const Target *target) {
    switch (rule->kind) {
    case RULE_ANY:
        return true;
    case RULE_NAME:
        return !target->address.family && streq(target->host, rule->name);
    case RULE_BELOW:
        return !target->address.family && name_is_below(target->host, rule->name);
    default:
        return range_contains(&rule->range, &target->address);
    }
}

static const Ports *find_ports(const Rule *rule, unsigned port) {
    for (size_t i = 0; i < ELEMENTSOF(rule->ports); i++)
        if (port >= rule->ports[i].first && port <= rule->ports[i].last)
            return &rule->ports[i];
    return NULL;
}

bool rule_matches(const Rule *rule, const Target *target) {
    return find_ports(rule, target->port) && rule_matches_host(rule, target);
}

void rules_done(Rules *rules) {
    free(rules->items);
    *rules = (Rules){0};
}

int rules_add(Rules *rules, const char *text, DefaultPorts default_ports, bool is_option, Error *error) {
    Rule rule;

    int r = rule_parse(text, default_ports, &rule, error);
    if (r < 0)
        return r;
    rule.is_option = is_option;

    /* The array doubles whenever the count is a power of two. */
    if ((rules->count & (rules->count - 1)) == 0) {
        Rule *items = reallocarray(rules->items, MAX(2 * rules->count, 1), sizeof(Rule));
        if (!items)
            return error_oom(error);
        rules->items = items;
    }
    rules->items[rules->count++] = rule;
    return 0;
}

const Rule *rules_find(const Rules *rules, const Target *target) {
    for (size_t i = 0; i < rules->count; i++)
        if (rule_matches(&rules->items[i], target))
            return &rules->items[i];
    return NULL;
}

bool rule_covers_hosts(const Rule *outer, const Rule *inner) {
    switch (outer->kind) {
    case RULE_ANY:
        return true;
    case RULE_NAME:
        return inner->kind == RULE_NAME && streq(inner->name, outer->name);
    case RULE_BELOW:
        return name_is_below(inner->name, outer->name) ||
               (inner->kind == RULE_BELOW && streq(inner->name, outer->name));
    default:
        return inner->kind == RULE_RANGE && inner->range.length >= outer->range.length &&
               range_contains(&outer->range, &inner->range.base);
    }
}

bool rules_cover(const Rules *rules, const Rule *rule) {
    for (const Ports *wanted = rule->ports; wanted < rule->ports + ELEMENTSOF(rule->ports); wanted++)
        for (unsigned port = MAX(wanted->first, 1); port <= wanted->last;) {
            const Ports *found = NULL;

            for (size_t i = 0; i < rules->count && !found; i++)
                if (rule_covers_hosts(&rules->items[i], rule))
                    found = find_ports(&rules->items[i], port);
            if (!found)
                return false;
            port = found->last + 1U;
        }
    return true;
}
