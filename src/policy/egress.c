/* The decisions on connections. egress-spec.c builds the policy that they read. */

#include <stdio.h>

#include "policy/egress-internal.h"

Verdict verdict_new(Reason reason, const char *format, ...) {
    Verdict verdict = {.reason = reason};
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(verdict.rule, sizeof(verdict.rule), format, arguments);
    va_end(arguments);
    return verdict;
}

Verdict verdict_of_dns_port(void) {
    return verdict_new(REASON_PROTOCOL, "port 53 carries only DNS queries, which the gate answers");
}

const char *reason_name(Reason reason) {
    static const char *const names[] = {
#define X(reason, name) name,
        REASONS(X)
#undef X
    };

    return names[reason];
}

Verdict egress_verdict(const Egress *egress, Reason reason, const char *key, const char *rule, bool is_option) {
    return verdict_new(reason, "%s=%s %s profile %s", key, rule, is_option ? "as an option to" : "in", egress->profile);
}

static Verdict by_rule(const Egress *egress, Reason reason, const Rule *rule) {
    const char *key = reason == REASON_ALLOWED ? "Allow" : reason == REASON_ASK ? "Ask" : "Deny";

    return egress_verdict(egress, reason, key, rule_format(rule).text, rule->is_option);
}

Verdict egress_grants_host(const Egress *egress, const Target *target) {
    const Rule *rule = rules_find(&egress->allow, target);

    if (rule)
        return by_rule(egress, REASON_ALLOWED, rule);
    if ((rule = rules_find(&egress->ask_grants, target)))
        return egress_verdict(egress, REASON_ALLOWED, "Ask", rule_format(rule).text, false);
    return verdict_new(REASON_NO_RULE, "no rule in profile %s", egress->profile);
}

/* The rules that open a connection for the sake of some requests on it. */
typedef struct Openers {
    const UrlRules *rules;
    const char *key, *text; /* for the verdict; without a text, the rule's own */
    bool options_count;
} Openers;

#define OPENERS(egress) \
    { \
        {&(egress)->allow_urls, "Allow", NULL, true}, {&(egress)->ask_urls, "Ask", NULL, false}, \
            {&(egress)->registries[ECOSYSTEM_PYPI].places, "AllowPyPI", "", false}, { \
            &(egress)->registries[ECOSYSTEM_NPM].places, "AllowNpm", "", false \
        } \
    }

static Verdict find_opening(const Egress *egress, const Target *target) {
    const Openers openers[] = OPENERS(egress);
    Verdict verdict = egress_grants_host(egress, target);

    for (const Openers *set = openers; !verdict_allows(&verdict) && set < openers + ELEMENTSOF(openers); set++)
        for (size_t i = 0; i < set->rules->count; i++) {
            const UrlRule *rule = &set->rules->items[i];

            if ((set->options_count || !rule->hosts.is_option) && url_rule_reaches(rule, target, MATCH_SURELY))
                return egress_verdict(egress, REASON_ALLOWED, set->key, set->text ?: rule->text, rule->hosts.is_option);
        }
    return verdict;
}

Verdict egress_decide(const Egress *egress, const Target *target) {
    const Rule *rule;

    if ((rule = rules_find(&egress->deny, target)))
        return by_rule(egress, REASON_DENY_RULE, rule);

    Verdict verdict = find_opening(egress, target);
    if (verdict_allows(&verdict) && (rule = rules_find(&egress->ask, target)))
        return by_rule(egress, REASON_ASK, rule);
    return verdict;
}

/* Whether Deny= leaves the name any of the rule's ports. If the rule is for the name, the probe gets one of them. */
static bool leaves_a_port(const Egress *egress, const Rule *rule, Target *probe) {
    if (!rule_matches_host(rule, probe))
        return false;

    Rule narrowed = {.kind = RULE_NAME, .ports = {rule->ports[0], rule->ports[1]}};
    memcpy(narrowed.name, probe->host, sizeof(narrowed.name));
    probe->port = rule->ports[0].last;
    return !rules_cover(&egress->deny, &narrowed);
}

Verdict egress_decide_lookup(const Egress *egress, const Target *target) {
    const Openers openers[] = OPENERS(egress);
    Target probe = *target;

    /* If nothing allows the name, only a Deny= for every port has more to say than the default. */
    probe.port = 0;
    for (size_t i = 0; i < egress->allow.count; i++)
        if (leaves_a_port(egress, &egress->allow.items[i], &probe))
            return by_rule(egress, REASON_ALLOWED, &egress->allow.items[i]);
    for (size_t i = 0; i < egress->ask_grants.count; i++)
        if (leaves_a_port(egress, &egress->ask_grants.items[i], &probe))
            return egress_verdict(egress, REASON_ALLOWED, "Ask", rule_format(&egress->ask_grants.items[i]).text, false);
    for (const Openers *set = openers; set < openers + ELEMENTSOF(openers); set++)
        for (size_t i = 0; i < set->rules->count; i++) {
            const UrlRule *rule = &set->rules->items[i];

            if ((set->options_count || !rule->hosts.is_option) && leaves_a_port(egress, &rule->hosts, &probe))
                return egress_verdict(egress, REASON_ALLOWED, set->key, set->text ?: rule->text, rule->hosts.is_option);
        }
    return egress_decide(egress, &probe);
}

Verdict egress_decide_presented(const Egress *egress, const Target *target, const Target *presented,
                                const char *where) {
    if (presented->port == target->port && streq(presented->host, target->host))
        return (Verdict){.reason = REASON_ALLOWED};

    /* No name was looked up, so the one presented has to stand on its own. */
    if (target->address.family && !presented->address.family && presented->port == target->port) {
        Verdict verdict = egress_decide(egress, presented);
        if (verdict_allows(&verdict) && egress_inspection(egress, presented) == INSPECTION_RULES)
            return verdict_new(REASON_SERVER_NAME, "the %s is %s, which has URL rules and so has to be reached by name",
                               where, presented->host);
        if (verdict_allows(&verdict))
            return verdict;
        return verdict_new(REASON_SERVER_NAME, "the %s is %s: %s", where, presented->host, verdict.rule);
    }
    return verdict_new(REASON_SERVER_NAME, "the %s is %s, not the host that was connected to", where,
                       presented->port == target->port ? presented->host : target_format(presented).text);
}

static bool is_opened(const Egress *egress, const Target *target) {
    bool exactly = address_is_metadata(&target->address);

    for (size_t i = 0; i < egress->allow_private.count; i++) {
        const Rule *rule = &egress->allow_private.items[i];
        if (rule_matches_host(rule, target) && (!exactly || range_is_single(&rule->range)))
            return true;
    }
    return false;
}

static Verdict guard(const Egress *egress, const Address *address, uint16_t port, bool is_own) {
    Target target = target_of_address(address, port);

    /* Deny=* has had its say on the name. */
    for (size_t i = 0; i < egress->deny.count; i++)
        if (egress->deny.items[i].kind == RULE_RANGE && rule_matches(&egress->deny.items[i], &target))
            return by_rule(egress, REASON_DENY_RULE, &egress->deny.items[i]);

    const char *kind = address_kind(address) ?: is_own ? "an address of this machine" : NULL;
    if (kind && !is_opened(egress, &target))
        return verdict_new(REASON_ADDRESS_GUARD, "%s is %s, and not %sin AllowPrivate= of profile %s", target.host,
                           kind, address_is_metadata(address) ? "named exactly " : "", egress->profile);
    return (Verdict){.reason = REASON_ALLOWED};
}

Verdict egress_decide_address(const Egress *egress, const Address *address, uint16_t port, bool is_own) {
    Target target = target_of_address(address, port);
    Verdict verdict = guard(egress, address, port, is_own);
    Address inner;

    /* Opening a NAT64 prefix does not open what lies behind it, and it is the IPv4 address that says where that is. */
    if (verdict_allows(&verdict) && address_unwrap(address, &inner)) {
        verdict = guard(egress, &inner, port, is_own);
        target = target_of_address(&inner, port);
    }
    if (verdict_allows(&verdict) && egress->restrict_addresses.count > 0 &&
        !rules_find(&egress->restrict_addresses, &target))
        return verdict_new(REASON_RESTRICTED, "%s is outside RestrictAddresses= of profile %s", target.host,
                           egress->profile);
    return verdict;
}

bool egress_is_alarm(const Egress *egress, const Target *target) {
    return !rules_find(&egress->expect_denied, target);
}
