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

int network_add_rule(char ***list, const char *word, Error *error) {
    AUTO_FREE char *text = NULL;

    if (!url_rule_is_meant(word))
        return network_add_host(list, word, error);

    int r = url_rule_normalize(word, &text, error);
    return r < 0 ? r : add(list, text, error);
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

static int add_all(Rules *hosts, UrlRules *urls, char *const *texts, Error *error) {
    int r = 0;

    STRV_FOREACH (text, texts)
        if (r >= 0)
            r = url_rule_is_meant(*text) ? url_rules_add(urls, *text, false, error)
                                         : rules_add(hosts, *text, DEFAULT_PORTS_WEB, false, error);
    return r;
}

/* A host rule covers the URLs on its hosts. No URL rule covers a host rule, which would lift its restriction. */
static bool is_covered(const Rules *hosts, const UrlRules *urls, const Rules *host, const UrlRules *url) {
    if (host->count > 0)
        return rules_cover(hosts, host->items);
    for (size_t i = 0; i < urls->count; i++)
        if (url_rule_covers(&urls->items[i], url->items))
            return true;
    return rules_cover(hosts, &url->items->hosts);
}

int network_allow_option(Profile *profile, const char *value, Error *error) {
    AUTO(rules_done) Rules hosts = {0}, host = {0};
    AUTO(url_rules_done) UrlRules urls = {0}, url = {0};
    AUTO(strv_freep) char **wanted = NULL;
    int r;

    if ((r = network_add_rule(&wanted, value, error)) < 0 || (r = add_all(&host, &url, wanted, error)) < 0 ||
        (r = add_all(&hosts, &urls, profile->network.ceiling, error)) < 0 ||
        (r = add_all(&hosts, &urls, profile->network.allow, error)) < 0)
        return r;
    if (!is_covered(&hosts, &urls, &host, &url))
        return error_set(error, ERROR_ABOVE_CEILING, "%.500s is outside the rules and the ceiling of profile %s",
                         wanted[0], profile->name);
    return add(&profile->network.option_allow, wanted[0], error);
}
