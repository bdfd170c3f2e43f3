#include "policy/grant.h"

#include <stdio.h>
#include <sys/random.h>

#include "base/strv.h"
#include "policy/egress.h"

void grants_done(Grants *grants) {
    for (size_t i = 0; i < grants->count; i++) {
        Grant *grant = &grants->items[i];

        free(grant->name);
        free(grant->variable);
        free(grant->username);
        free(grant->placeholder);
        free(grant->credential);
        strv_free(grant->hosts);
        strv_free(grant->headers);
        strv_free(grant->mint);
        strv_free(grant->revoke);
        rules_done(&grant->rules);
    }
    free(grants->items);
    *grants = (Grants){0};
}

int grants_add(Grants *grants, const char *name, Error *error) {
    if (grants->count >= GRANTS_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "there are more than %d secrets", GRANTS_MAX);

    Grant *items = reallocarray(grants->items, grants->count + 1, sizeof(Grant));
    if (!items)
        return error_oom(error);
    grants->items = items;

    Grant *grant = &items[grants->count++];
    *grant = (Grant){.name = strdup(name), .username = strdup(GRANT_USERNAME), .lifetime = UNLIMITED};
    return grant->name && grant->username ? 0 : error_oom(error);
}

char *const *grant_headers(const Grant *grant) {
    static const char *const usual[] = {"Authorization", "X-API-Key",    "API-Key", "X-Goog-API-Key",
                                        "Private-Token", "X-Auth-Token", NULL};

    return grant->headers ?: (char *const *) usual;
}

static int set_text(char **target, const char *text, Error *error) {
    free(*target);
    return (*target = strdup(text)) ? 0 : error_oom(error);
}

static int add_text(char ***list, const char *text, Error *error) {
    return strv_append(list, text) < 0 ? error_oom(error) : 0;
}

static int add_value(Grant *grant, const Value *value, Error *error) {
    switch (value->field) {
    case FIELD_GRANT_VARIABLE:
        return set_text(&grant->variable, value->data, error);
    case FIELD_GRANT_USERNAME:
        return set_text(&grant->username, value->data, error);
    case FIELD_GRANT_PLACEHOLDER:
        return set_text(&grant->placeholder, value->data, error);
    case FIELD_GRANT_CREDENTIAL:
        return set_text(&grant->credential, value->data, error);
    case FIELD_GRANT_HOST: {
        int r = rules_add(&grant->rules, value->data, DEFAULT_PORTS_ALL, false, error);
        return r < 0 ? r : add_text(&grant->hosts, value->data, error);
    }
    case FIELD_GRANT_HEADER:
        return add_text(&grant->headers, value->data, error);
    case FIELD_GRANT_MINT:
        return add_text(&grant->mint, value->data, error);
    case FIELD_GRANT_REVOKE:
        return add_text(&grant->revoke, value->data, error);
    case FIELD_GRANT_PLAINTEXT:
        grant->plaintext = value_number(value);
        return 0;
    case FIELD_GRANT_IS_CALLERS:
        grant->is_callers = value_number(value);
        return 0;
    case FIELD_GRANT_LIFETIME:
        grant->lifetime = value_number(value);
        return 0;
    default:
        return 0;
    }
}

int grants_from_message(const Message *spec, Grants *ret, Error *error) {
    AUTO(grants_done) Grants grants = {0};

    FIELD_FOREACH (value, spec) {
        int r = value.field == FIELD_GRANT ? grants_add(&grants, value.data, error)
                : grants.count > 0         ? add_value(&grants.items[grants.count - 1], &value, error)
                                           : 0;
        if (r < 0)
            return r;
    }
    for (size_t i = 0; i < grants.count; i++) {
        const Grant *grant = &grants.items[i];

        if (!grant->variable || !grant->credential || !grant->placeholder ||
            strlen(grant->placeholder) != PLACEHOLDER_LENGTH)
            return error_set(error, ERROR_FAILED, "the grant of the secret %.100s is incomplete", grant->name);
    }
    *ret = grants;
    grants = (Grants){0};
    return 0;
}

/* A caller's secret opens no host by itself, and one that could never be used is a mistake. */
static int check_reach(const Egress *egress, const Grant *grant, const char *host, Error *error) {
    Target target = {0};
    Rule rule;

    int r = rule_parse(host, DEFAULT_PORTS_ALL, &rule, error);
    if (r < 0)
        return r;
    if (rule.kind == RULE_RANGE)
        target = target_of_address(&rule.range.base, 0);
    else /* No rule names the label "*", so only one for every name below can match it. */
        snprintf(target.host, sizeof(target.host), "%s%.*s", rule.kind == RULE_BELOW ? "*." : "",
                 HOST_LENGTH_MAX - (rule.kind == RULE_BELOW ? 2 : 0), rule.name);
    target.port = rule.ports[0].first;

    Verdict verdict = target.port ? egress_decide(egress, &target) : egress_decide_lookup(egress, &target);
    if (!verdict_refuses(&verdict))
        return 0;
    return error_set(error, ERROR_INVALID_ARGUMENT, "the secret %s is for %s, which the task may not reach: %s",
                     grant->name, host, verdict.rule);
}

static int check_grant(const Profile *profile, const Egress *egress, const Grant *grant, Error *error) {
    int r = 0;

    STRV_FOREACH (assignment, profile->environment)
        if (startswith(*assignment, grant->variable) && (*assignment)[strlen(grant->variable)] == '=')
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "%s is the variable of the secret %s, so it cannot be set as well", grant->variable,
                             grant->name);
    STRV_FOREACH (host, grant->hosts)
        if (r >= 0 && grant->is_callers)
            r = check_reach(egress, grant, *host, error);
    return r;
}

int grant_draw_placeholder(const char *variable, Draft *spec, Error *error) {
    static const char alphabet[] = "0123456789abcdefghjkmnpqrstvwxyz";
    char placeholder[PLACEHOLDER_LENGTH + 1] = PLACEHOLDER_PREFIX, *random = placeholder + strlen(PLACEHOLDER_PREFIX);
    size_t size = PLACEHOLDER_LENGTH - strlen(PLACEHOLDER_PREFIX);
    AUTO(buffer_done) Buffer assignment = {0};

    if (getrandom(random, size, 0) != (ssize_t) size)
        return error_errno(error, errno, "cannot make a placeholder");
    for (size_t i = 0; i < size; i++)
        random[i] = alphabet[random[i] & 31];
    buffer_printf(&assignment, "%s=%s", variable, placeholder);
    if (assignment.failed)
        return error_oom(error);

    draft_text(spec, FIELD_ENVIRONMENT, buffer_data(&assignment));
    draft_text(spec, FIELD_GRANT_PLACEHOLDER, placeholder);
    return 0;
}

static int draft_grant(const Grant *grant, uid_t caller, Draft *spec, Error *error) {
    AUTO(buffer_done) Buffer credential = {0};

    buffer_printf(&credential, "%u.%s", grant->is_callers ? caller : 0, grant->name);
    if (credential.failed)
        return error_oom(error);

    draft_text(spec, FIELD_GRANT, grant->name);
    draft_text(spec, FIELD_GRANT_VARIABLE, grant->variable);
    draft_text(spec, FIELD_GRANT_USERNAME, grant->username);
    draft_text(spec, FIELD_GRANT_CREDENTIAL, buffer_data(&credential));
    draft_texts(spec, FIELD_GRANT_HOST, grant->hosts);
    draft_texts(spec, FIELD_GRANT_HEADER, grant_headers(grant));
    draft_texts(spec, FIELD_GRANT_MINT, grant->mint);
    draft_texts(spec, FIELD_GRANT_REVOKE, grant->revoke);
    draft_number(spec, FIELD_GRANT_PLAINTEXT, grant->plaintext);
    draft_number(spec, FIELD_GRANT_IS_CALLERS, grant->is_callers);
    draft_number(spec, FIELD_GRANT_LIFETIME, grant->lifetime);
    return grant_draw_placeholder(grant->variable, spec, error);
}

int grants_to_draft(const Profile *profile, uid_t caller, Draft *spec, Error *error) {
    AUTO(egress_done) Egress egress = {0};

    if (profile->grants.count == 0)
        return 0;

    int r = grants_check(&profile->grants, error);
    if (r >= 0)
        r = egress_from_profile(profile, &egress, error);
    for (size_t i = 0; r >= 0 && i < profile->grants.count; i++)
        if ((r = check_grant(profile, &egress, &profile->grants.items[i], error)) >= 0)
            r = draft_grant(&profile->grants.items[i], caller, spec, error);
    return r;
}

int grants_check(const Grants *grants, Error *error) {
    for (size_t i = 0; i < grants->count; i++) {
        const Grant *grant = &grants->items[i];
        const char *missing = !grant->variable                ? "Variable="
                              : !grant->hosts                 ? "Hosts="
                              : grant->revoke && !grant->mint ? "Mint=, without which there is nothing to revoke"
                                                              : NULL;
        if (missing)
            return error_set(error, ERROR_BAD_PROFILE, "[Secret %s] has no %s", grant->name, missing);

        for (const Grant *other = grants->items; other < grant; other++)
            if (streq(other->variable, grant->variable))
                return error_set(error, grant->is_callers ? ERROR_INVALID_ARGUMENT : ERROR_BAD_PROFILE,
                                 "the secrets %s and %s have the same variable, %s", other->name, grant->name,
                                 grant->variable);
    }
    return 0;
}

Verdict grant_decide(const Grant *grant, const Target *target, bool is_tls) {
    const Rule *rule = rules_find(&grant->rules, target);

    if (!rule)
        return verdict_new(REASON_SECRET,
                           "the request holds the placeholder of the secret %s, which is not for this host",
                           grant->name);
    if (!is_tls && !grant->plaintext)
        return verdict_new(REASON_SECRET, "the secret %s is sent only over TLS", grant->name);
    return verdict_new(REASON_ALLOWED, "Hosts=%s of the secret %s", rule_format(rule).text, grant->name);
}

bool grant_has_header(const Grant *grant, const char *name) {
    STRV_FOREACH (header, grant_headers(grant))
        if (strcasecmp(*header, name) == 0)
            return true;
    return false;
}
