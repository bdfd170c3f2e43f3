#include "policy/profile-network.h"

#include "base/strv.h"
#include "policy/egress.h"

#define RULES_MAX 4096

void network_settings_done(NetworkSettings *network) {
    strv_free(network->allow);
    strv_free(network->deny);
    strv_free(network->expect_denied);
    strv_free(network->allow_private);
    strv_free(network->restrict_addresses);
    strv_free(network->ceiling);
    strv_free(network->option_allow);
    strv_free(network->option_deny);
    strv_free(network->ask);
    strv_free(network->option_ask);
    strv_free(network->pypi);
    strv_free(network->npm);
    strv_free(network->pypi_files);
    free(network->pypi_index);
    free(network->npm_registry);
    free(network->on_denied);
    free(network->upstream_proxy);
}

static int add(char ***list, const char *text, Error *error) {
    if (strv_contains(*list, text))
        return 0;
    if (strv_length(*list) >= RULES_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the list is longer than %d items", RULES_MAX);
    return strv_append(list, text) < 0 ? error_oom(error) : 0;
}

int network_add_host(char ***list, const char *word, Error *error) {
    RuleText text;

    int r = rule_normalize(word, &text, error);
    return r < 0 ? r : add(list, text.text, error);
}

/* The one spelling of a rule of either kind. */
static int spell_rule(const char *word, Buffer *ret, Error *error) {
    AUTO_FREE char *url = NULL;
    RuleText host = {""};

    int r = url_rule_is_meant(word) ? url_rule_normalize(word, &url, error) : rule_normalize(word, &host, error);
    if (r < 0)
        return r;
    buffer_append_string(ret, url ?: host.text);
    return ret->failed ? error_oom(error) : 0;
}

int network_add_rule(char ***list, const char *word, Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    int r = spell_rule(word, &text, error);
    return r < 0 ? r : add(list, buffer_data(&text), error);
}

static int add_package(char ***list, Ecosystem ecosystem, const char *word, Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    int r = package_normalize(ecosystem, word, &text, error);
    return r < 0 ? r : add(list, buffer_data(&text), error);
}

int network_add_pypi(char ***list, const char *word, Error *error) {
    return add_package(list, ECOSYSTEM_PYPI, word, error);
}

int network_add_npm(char ***list, const char *word, Error *error) {
    return add_package(list, ECOSYSTEM_NPM, word, error);
}

int network_check_place(const char *value, Error *error) {
    AUTO(registry_done) Registry registry = {0};

    return isempty(value) ? 0 : registry_add_place(&registry, value, error);
}

int network_add_place(char ***list, const char *word, Error *error) {
    AUTO(registry_done) Registry registry = {0};

    int r = registry_add_place(&registry, word, error);
    return r < 0 ? r : add(list, word, error);
}

int network_add_range(char ***list, const char *word, Error *error) {
    Range range;

    int r = range_parse(word, &range, error);
    return r < 0 ? r : add(list, range_format(&range).text, error);
}

int network_check_on_denied(const char *value, Error *error) {
    return isempty(value) ? 0 : on_denied_parse(value, &(OnDenied){0}, error);
}

int network_check_proxy(const char *value, Error *error) {
    return isempty(value) ? 0 : proxy_parse(value, &(Target){0}, error);
}

typedef struct RuleSet {
    Rules hosts;
    UrlRules urls;
} RuleSet;

static void rule_set_done(RuleSet *set) {
    rules_done(&set->hosts);
    url_rules_done(&set->urls);
}

/* With `within`, leaves out the host rules that are wider than that. */
static int rule_set_add(RuleSet *set, char *const *texts, const Rule *within, Error *error) {
    STRV_FOREACH (text, texts) {
        bool is_url = url_rule_is_meant(*text);

        int r = is_url ? url_rules_add(&set->urls, *text, false, error)
                       : rules_add(&set->hosts, *text, DEFAULT_PORTS_WEB, false, error);
        if (r < 0)
            return r;
        if (!is_url && within && !rule_covers_hosts(within, &set->hosts.items[set->hosts.count - 1]))
            set->hosts.count--;
    }
    return 0;
}

/* Of a set that holds one rule. */
static const Rule *hosts_of(const RuleSet *wanted) {
    return wanted->urls.count > 0 ? &wanted->urls.items->hosts : wanted->hosts.items;
}

static bool overlap(const Rule *a, const Rule *b) {
    return rule_covers_hosts(a, b) || rule_covers_hosts(b, a);
}

/* 1 or 0. A host rule covers the URLs on its hosts, and no URL rule covers a host rule. */
static int is_covered(const NetworkSettings *network, const Rule *within, const RuleSet *wanted, Error *error) {
    AUTO(rule_set_done) RuleSet granted = {0};
    int r;

    if ((r = rule_set_add(&granted, network->ceiling, within, error)) < 0 ||
        (r = rule_set_add(&granted, network->allow, NULL, error)) < 0)
        return r;
    for (size_t i = 0; wanted->urls.count > 0 && i < granted.urls.count; i++)
        if (url_rule_covers(&granted.urls.items[i], wanted->urls.items))
            return 1;
    return rules_cover(&granted.hosts, hosts_of(wanted));
}

/* A ceiling of *:* is meant to let callers add hosts, not to let them write where the profile only reads, perhaps with
 * its secret. So a host with URL rules is widened only under a ceiling that names it as closely as they do. */
static int check_scopes(const Profile *profile, const RuleSet *wanted, const char *text, Error *error) {
    AUTO(rule_set_done) RuleSet own = {0};
    const Rule *checked = NULL;
    int r;

    if ((r = rule_set_add(&own, profile->network.ask, NULL, error)) < 0)
        return r;
    rules_done(&own.hosts);
    if ((r = rule_set_add(&own, profile->network.allow, NULL, error)) < 0)
        return r;

    for (size_t i = 0; i < own.urls.count; i++) {
        const Rule *scoped = &own.urls.items[i].hosts;

        if (!overlap(scoped, hosts_of(wanted)) || (checked && rule_covers_hosts(scoped, checked)) ||
            rules_cover(&own.hosts, scoped))
            continue;
        if ((r = is_covered(&profile->network, scoped, wanted, error)) <= 0)
            return r < 0 ? r
                         : error_set(error, ERROR_ABOVE_CEILING,
                                     "%.300s would lift the URL rules that profile %s has for %s, which its ceiling "
                                     "does not name",
                                     text, profile->name, rule_format(scoped).text);
        checked = scoped;
    }
    return 0;
}

/* A secret's Hosts= may be a wildcard, and holds on every port. Under a wide ceiling a user could thus open a name or a
 * port at which they listen themselves. So a secret's hosts are opened only by the profile, or a ceiling that names
 * one. */
static int check_secrets(const Profile *profile, const RuleSet *wanted, const char *text, Error *error) {
    AUTO(strv_freep) char **naming = NULL;
    const Grant *reached = NULL;
    Rule rule;

    for (const Grant *grant = profile->grants.items; grant && grant < profile->grants.items + profile->grants.count;
         grant++)
        STRV_FOREACH (host, grant->hosts)
            if (!grant->is_callers &&
                (rule_parse(*host, DEFAULT_PORTS_ALL, &rule, error) < 0 || overlap(&rule, hosts_of(wanted))))
                reached = grant;
    if (!reached)
        return 0;

    STRV_FOREACH (item, profile->network.ceiling) {
        AUTO(rule_set_done) RuleSet one = {0};

        int r = rule_set_add(&one, (char *[]){*item, NULL}, NULL, error);
        if (r < 0)
            return r;
        const Rule *hosts = hosts_of(&one);
        if ((hosts->kind == RULE_NAME || (hosts->kind == RULE_RANGE && range_is_single(&hosts->range))) &&
            strv_append(&naming, *item) < 0)
            return error_oom(error);
    }

    int r = is_covered(&(NetworkSettings){.allow = profile->network.allow, .ceiling = naming}, NULL, wanted, error);
    if (r != 0)
        return MIN(r, 0);
    return error_set(
        error, ERROR_ABOVE_CEILING,
        "%.300s would open a host or a port for the secret %s of profile %s, which its ceiling does not name", text,
        reached->name, profile->name);
}

int network_allow_option(Profile *profile, const char *value, Error *error) {
    AUTO(rule_set_done) RuleSet wanted = {0};
    AUTO(buffer_done) Buffer spelling = {0};

    int r = spell_rule(value, &spelling, error);
    const char *text = buffer_data(&spelling);
    if (r < 0 || (r = rule_set_add(&wanted, (char *[]){(char *) text, NULL}, NULL, error)) < 0 ||
        (r = is_covered(&profile->network, NULL, &wanted, error)) < 0)
        return r;
    if (profile->is_past_ceiling)
        return add(&profile->network.option_allow, text, error);
    if (r == 0)
        return error_set(error, ERROR_ABOVE_CEILING, "%.500s is outside the rules and the ceiling of profile %s", text,
                         profile->name);
    r = check_scopes(profile, &wanted, text, error);
    if (r >= 0 && profile->is_for_user)
        r = check_secrets(profile, &wanted, text, error);
    return r < 0 ? r : add(&profile->network.option_allow, text, error);
}
