/* The decision on one HTTP request. */

#include <stdio.h>

#include "base/text.h"
#include "policy/egress-internal.h"

static bool any_reaches(const UrlRules *rules, const Target *target, Match match) {
    for (size_t i = 0; i < rules->count; i++)
        if (url_rule_reaches(&rules->items[i], target, match))
            return true;
    return false;
}

Inspection egress_inspection(const Egress *egress, const Target *target) {
    for (Ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++)
        if (any_reaches(&egress->registries[ecosystem].places, target, MATCH_PERHAPS))
            return INSPECTION_RULES;
    if (any_reaches(&egress->allow_urls, target, MATCH_SURELY) ||
        any_reaches(&egress->deny_urls, target, MATCH_PERHAPS) || any_reaches(&egress->ask_urls, target, MATCH_PERHAPS))
        return INSPECTION_RULES;
    return rules_find(&egress->secret_hosts, target) ? INSPECTION_SECRETS : INSPECTION_NONE;
}

static bool is_method(const char *text) {
    return *text && strlen(text) <= METHOD_LENGTH_MAX && !text[strspn(text, LETTERS "-_")];
}

static void note_override(const char *value, void *userdata) {
    HttpRequest *request = userdata;

    if (!is_method(value))
        request->fault = "overrides its method with something that is not one";
    else if (request->override[0] && !streq(request->override, value))
        request->fault = "overrides its method twice";
    else
        snprintf(request->override, sizeof(request->override), "%s", value);
}

/* Through CGI and its heirs, X_A and X-A are one header. */
static bool header_is(const char *name, const char *wanted) {
    for (; *name && *wanted; name++, wanted++)
        if (*wanted == '-' ? !strchr("-_.", *name) : strncasecmp(name, wanted, 1) != 0)
            return false;
    return !*name && !*wanted;
}

void http_request_note_header(HttpRequest *request, const char *name, const char *value) {
    if (header_is(name, "X-HTTP-Method-Override") || header_is(name, "X-HTTP-Method") ||
        header_is(name, "X-Method-Override"))
        note_override(value, request);
    else if (header_is(name, "X-Original-URL") || header_is(name, "X-Rewrite-URL"))
        request->fault = "has a header that overrides its URL";
}

/* A caller's Ask only narrows, so with `must_grant` it does not count. */
static const UrlRule *find_rule(const UrlRules *rules, const char *method, const Url *url, Match match,
                                bool must_grant) {
    for (size_t i = 0; i < rules->count; i++)
        if (!(must_grant && rules->items[i].hosts.is_option) && url_rule_matches(&rules->items[i], method, url, match))
            return &rules->items[i];
    return NULL;
}

/* A list of packages is all that its registry may serve, whatever else allows the host. NO_RULE if none has a say. */
static Verdict decide_package(const Egress *egress, const char *method, const Url *url) {
    Verdict verdict = {.reason = REASON_NO_RULE};

    for (Ecosystem ecosystem = 0; ecosystem < ECOSYSTEM_COUNT; ecosystem++) {
        const Registry *registry = &egress->registries[ecosystem];
        AUTO(buffer_done) Buffer why = {0};

        if (!registry_claims(registry, url))
            continue;
        const char *item = registry_admits(registry, ecosystem, method, url, &why);
        if (item)
            return egress_verdict(egress, REASON_ALLOWED, ecosystem_key(ecosystem), item, false);
        if (verdict.reason == REASON_NO_RULE)
            verdict = verdict_new(REASON_PACKAGE, "%s= in profile %s %s", ecosystem_key(ecosystem), egress->profile,
                                  buffer_data(&why));
    }
    return verdict;
}

static Verdict find_grant(const Egress *egress, const char *method, const Url *url) {
    const UrlRule *rule;

    Verdict verdict = decide_package(egress, method, url);
    if (verdict.reason != REASON_NO_RULE)
        return verdict;
    if ((rule = find_rule(&egress->allow_urls, method, url, MATCH_SURELY, false)))
        return egress_verdict(egress, REASON_ALLOWED, "Allow", rule->text, rule->hosts.is_option);
    if ((rule = find_rule(&egress->ask_urls, method, url, MATCH_SURELY, true)))
        return egress_verdict(egress, REASON_ALLOWED, "Ask", rule->text, false);

    verdict = egress_grants_host(egress, url->target);
    if (verdict_allows(&verdict))
        return verdict;
    /* The query may be private, and a verdict is recorded. */
    return verdict_new(REASON_NO_RULE, "no rule in profile %s allows %s %.*s", egress->profile, method,
                       (int) MIN(strcspn(url->uri, "?"), 300), url->uri);
}

static Verdict decide_method(const Egress *egress, const char *method, const Url *url) {
    const UrlRule *rule;

    if ((rule = find_rule(&egress->deny_urls, method, url, MATCH_PERHAPS, false)))
        return egress_verdict(egress, REASON_DENY_RULE, "Deny", rule->text, rule->hosts.is_option);
    return find_grant(egress, method, url);
}

/* An approval for the rest of the task is known by the verdict's text. So the text names every rule that asks, or a
 * request could ride on the approval of one of them past another. */
static Verdict add_asks(const Egress *egress, const HttpRequest *request, const Url *url, Verdict verdict) {
    for (size_t i = 0; i < egress->ask_urls.count; i++) {
        const UrlRule *rule = &egress->ask_urls.items[i];

        if (!url_rule_matches(rule, request->method, url, MATCH_PERHAPS) &&
            !(request->override[0] && url_rule_matches(rule, request->override, url, MATCH_PERHAPS)))
            continue;
        Verdict ask = egress_verdict(egress, REASON_ASK, "Ask", rule->text, rule->hosts.is_option);
        verdict = verdict_asks(&verdict) ? verdict_new(REASON_ASK, "%s, and %s", verdict.rule, ask.rule) : ask;
    }
    return verdict;
}

/* TRACE echoes the request with its secrets, and CONNECT would open a tunnel that nothing inspects. */
static bool is_forbidden(const char *method) {
    return strcasecmp(method, "TRACE") == 0 || strcasecmp(method, "TRACK") == 0 || strcasecmp(method, "CONNECT") == 0;
}

static Verdict decide_by_rules(const Egress *egress, HttpRequest request, const char *uri) {
    Url url = {request.is_tls, request.target, uri};

    query_visit(uri_query(uri), "_method", note_override, &request);
    if (request.fault)
        return verdict_new(REASON_AMBIGUOUS, "the request %s", request.fault);

    /* A server may or may not heed an override, so the stricter verdict holds. */
    Verdict verdict = decide_method(egress, request.method, &url);
    if (request.override[0] && verdict_allows(&verdict))
        verdict = decide_method(egress, request.override, &url);
    return verdict_allows(&verdict) ? add_asks(egress, &request, &url, verdict) : verdict;
}

Verdict egress_decide_request(const Egress *egress, const HttpRequest *request, Buffer *ret_uri) {
    bool has_rules = egress_inspection(egress, request->target) == INSPECTION_RULES;
    bool is_asterisk = request->uri_size == 1 && request->uri[0] == '*' && streq(request->method, "OPTIONS");
    size_t start = ret_uri->size;
    const char *fault = NULL;

    /* Without rules the spelling is left alone, since it may be signed. */
    if (has_rules)
        fault = uri_normalize(request->uri, request->uri_size, ret_uri);
    else if (is_asterisk || !(fault = uri_check(request->uri, request->uri_size)))
        buffer_append(ret_uri, request->uri, request->uri_size);

    Verdict verdict = egress_decide(egress, request->target);
    if (verdict_refuses(&verdict))
        return verdict;
    if (ret_uri->failed)
        return verdict_new(REASON_LIMIT, "the gate is out of memory");
    if (!is_method(request->method))
        return verdict_new(REASON_PROTOCOL, "the request's method is not a word");
    if (is_forbidden(request->method) || is_forbidden(request->override))
        return verdict_new(REASON_PROTOCOL, "%s is never allowed on an inspected host",
                           is_forbidden(request->method) ? request->method : request->override);
    if (fault)
        return verdict_new(REASON_AMBIGUOUS, "the URL %s", fault);
    if (has_rules)
        return decide_by_rules(egress, *request, buffer_data(ret_uri) + start);

    /* If the connection had to be approved, it was. */
    verdict.reason = REASON_ALLOWED;
    return verdict;
}
