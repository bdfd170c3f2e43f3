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

int network_add_rule(char ***list, const char *word, Error *error) {
    RuleText text;

    int r = rule_normalize(word, &text, error);
    return r < 0 ? r : add(list, text.text, error);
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

static int add_all(Rules *rules, char *const *texts, Error *error) {
    int r = 0;

    STRV_FOREACH (text, texts)
        if (r >= 0)
            r = rules_add(rules, *text, DEFAULT_PORTS_WEB, false, error);
    return r;
}

int network_allow_option(Profile *profile, const char *value, Error *error) {
    AUTO(rules_done) Rules granted = {0};
    RuleText text;
    Rule wanted;
    int r;

    if ((r = rule_normalize(value, &text, error)) < 0 ||
        (r = rule_parse(text.text, DEFAULT_PORTS_WEB, &wanted, error)) < 0 ||
        (r = add_all(&granted, profile->network.ceiling, error)) < 0 ||
        (r = add_all(&granted, profile->network.allow, error)) < 0)
        return r;
    if (!rules_cover(&granted, &wanted))
        return error_set(error, ERROR_ABOVE_CEILING, "%s is outside the rules and the ceiling of profile %s", text.text,
                         profile->name);
    return add(&profile->network.option_allow, text.text, error);
}
