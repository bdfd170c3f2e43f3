#include "policy/url-rule.h"

#include <ctype.h>

#include "base/text.h"

#define FORM "GET https://example.org/docs/**"
#define METHOD_SEPARATORS ",|" WHITESPACE

bool url_rule_is_meant(const char *text) {
    const char *scheme = strstr(text, "://");

    return scheme && text + strcspn(text, WHITESPACE) < scheme;
}

static bool methods_include(const char *methods, const char *method, size_t size, Match match) {
    for (size_t length; *methods; methods += length + (methods[length] == ',')) {
        length = strcspn(methods, ",");
        if (*methods == '*' ||
            (length == size && (match == MATCH_SURELY ? strncmp : strncasecmp)(methods, method, size) == 0))
            return true;
    }
    return false;
}

static bool methods_match(const char *methods, const char *method, size_t size, Match match) {
    return methods_include(methods, method, size, match) ||
           (methods_include("HEAD", method, size, match) && methods_include(methods, "GET", strlen("GET"), match));
}

/* A misspelt method would make a Deny= that never matches. */
static int check_method(const char *method, Error *error) {
    static const char *const known[] = {
        "*",        "GET",       "HEAD",   "POST",      "PUT",         "PATCH",      "DELETE", "OPTIONS", "QUERY",
        "PROPFIND", "PROPPATCH", "MKCOL",  "COPY",      "MOVE",        "LOCK",       "UNLOCK", "REPORT",  "SEARCH",
        "MERGE",    "CHECKOUT",  "PURGE",  "LINK",      "UNLINK",      "MKACTIVITY", "ACL",    "BIND",    "REBIND",
        "UNBIND",   "NOTIFY",    "SOURCE", "SUBSCRIBE", "UNSUBSCRIBE", "MKCALENDAR"};
    Spelling spelling = {.wrong = method};

    for (size_t i = 0; i < ELEMENTSOF(known); i++) {
        if (streq(method, known[i]))
            return 0;
        spelling_offer(&spelling, known[i]);
    }
    if (streq(method, "TRACE") || streq(method, "CONNECT"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s is always refused, so no rule can name it", method);
    if (strchr(method, '.'))
        return error_set(error, ERROR_INVALID_ARGUMENT, "a rule such as " FORM " needs a line of its own");
    return error_set(error, ERROR_INVALID_ARGUMENT, "\"%s\" is not an HTTP method; the nearest is %s", method,
                     spelling.nearest);
}

static int parse_methods(const char *text, const char *end, Buffer *ret, Error *error) {
    while ((text += strspn(text, METHOD_SEPARATORS)) < end) {
        char method[METHOD_LENGTH_MAX + 1] = "";
        size_t length = strcspn(text, METHOD_SEPARATORS);

        for (size_t i = 0; i < MIN(length, METHOD_LENGTH_MAX); i++)
            method[i] = (char) toupper((unsigned char) text[i]);
        text += length;

        int r = check_method(method, error);
        if (r < 0)
            return r;
        if (streq(method, "*"))
            buffer_truncate(ret, 0);
        if (!methods_include(buffer_data(ret), method, length, MATCH_SURELY))
            buffer_printf(ret, "%s%s", ret->size ? "," : "", method);
    }
    return ret->size ? 0 : error_set(error, ERROR_INVALID_ARGUMENT, "a URL needs a method before it, as in " FORM);
}

/* Gives the length of the scheme and its "://", or 0. A WebSocket starts as a GET. */
static size_t parse_scheme(const char *url, bool *ret_is_tls) {
    static const char *const schemes[] = {"http://", "https://", "ws://", "wss://"};

    for (size_t i = 0; i < ELEMENTSOF(schemes); i++)
        if (strncasecmp(url, schemes[i], strlen(schemes[i])) == 0) {
            *ret_is_tls = i % 2;
            return strlen(schemes[i]);
        }
    return 0;
}

static int parse_pattern(const char *url, const char *text, Buffer *ret, Error *error) {
    if (*text != '/')
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.200s\" has no path: add /** for every path, or / for that one alone", url);

    const char *fault = uri_normalize(text, strlen(text), ret), *path = buffer_data(ret);
    if (fault)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the URL \"%.200s\" %s", url, fault);
    for (const char *stars = path; (stars = strstr(stars, "**")) && stars < strchrnul(path, '?'); stars++)
        if (stars[-1] != '/' || !strchr("/?", stars[2]))
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "in \"%.200s\", ** can only be a whole segment, as in /docs/**/*.html", url);

    for (const char *name = uri_query(path); *name; name += strcspn(name, "&"), name += *name == '&')
        if (strcspn(name, "=&") == 0 || strcspn(name, "*") < strcspn(name, "=&"))
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "in \"%.200s\", a condition is NAME=VALUE or NAME; without one, any query matches", url);
    for (const char *byte = path; *byte; byte++)
        if ((unsigned char) *byte >= 0x80)
            return error_set(error, ERROR_INVALID_ARGUMENT, "in \"%.200s\", the query needs percent-encoding", url);
    return 0;
}

int url_rule_parse(const char *text, UrlRule *ret, Error *error) {
    AUTO(buffer_done) Buffer methods = {0}, uri = {0}, spelling = {0};
    UrlRule rule = {0};
    const char *url = strstr(text, "://");
    int r;

    if (strlen(text) > RULE_LENGTH_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a rule is longer than %d bytes", RULE_LENGTH_MAX);
    while (url && url > text && !strchr(WHITESPACE, url[-1]))
        url--;

    size_t scheme = url ? parse_scheme(url, &rule.is_tls) : 0;
    if (scheme == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.200s\" is not a rule for HTTP, such as " FORM, text);
    if (strpbrk(url, WHITESPACE))
        return error_set(error, ERROR_INVALID_ARGUMENT, "a rule such as " FORM " needs a line of its own");

    const char *path = url + scheme + strcspn(url + scheme, "/?#");
    AUTO_FREE char *authority = strndup(url + scheme, (size_t) (path - url) - scheme);
    if (!authority)
        return error_oom(error);
    /* This error does not quote the text, which may hold a password. */
    if (strchr(authority, '@'))
        return error_set(error, ERROR_INVALID_ARGUMENT, "the URL of a rule cannot hold a user name or password");
    if ((r = parse_methods(text, url, &methods, error)) < 0 ||
        (r = rule_parse(authority, DEFAULT_PORTS_WEB, &rule.hosts, error)) < 0 ||
        (r = parse_pattern(url, path, &uri, error)) < 0)
        return r;
    if (!rule.hosts.has_ports)
        rule.hosts.ports[0] = rule.hosts.ports[1] = rule.is_tls ? (Ports){443, 443} : (Ports){80, 80};

    bool needs_brackets = rule.hosts.range.base.family == AF_INET6 && !rule.hosts.has_ports;
    buffer_printf(&spelling, needs_brackets ? "%s %s://[%s]%s" : "%s %s://%s%s", buffer_data(&methods),
                  rule.is_tls ? "https" : "http", rule_format(&rule.hosts).text, buffer_data(&uri));
    if (spelling.size > RULE_LENGTH_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a rule is longer than %d bytes", RULE_LENGTH_MAX);
    if (spelling.failed || methods.failed || uri.failed)
        return error_oom(error);
    rule.text = buffer_steal(&spelling);
    rule.methods = buffer_steal(&methods);
    rule.uri = buffer_steal(&uri);
    *ret = rule;
    return 0;
}

void url_rule_done(UrlRule *rule) {
    free(rule->text);
    free(rule->methods);
    free(rule->uri);
}

static bool port_is_named(const UrlRule *rule, uint16_t port) {
    return port >= rule->hosts.ports[0].first && port <= rule->hosts.ports[0].last;
}

bool url_rule_reaches(const UrlRule *rule, const Target *target, Match match) {
    if (!rule_matches_host(&rule->hosts, target))
        return false;
    if (port_is_named(rule, target->port))
        return true;
    return match == MATCH_PERHAPS &&
           (!rule->hosts.has_ports ||
            ((target->port == 80 || target->port == 443) && (port_is_named(rule, 80) || port_is_named(rule, 443))));
}

bool url_rule_matches(const UrlRule *rule, const char *method, const Url *url, Match match) {
    return (match == MATCH_PERHAPS || rule->is_tls == url->is_tls) && url_rule_reaches(rule, url->target, match) &&
           methods_match(rule->methods, method, strlen(method), match) && path_matches(rule->uri, url->uri, match) &&
           query_matches(uri_query(rule->uri), uri_query(url->uri), match);
}

bool url_rule_covers(const UrlRule *outer, const UrlRule *inner) {
    Rule hosts = outer->hosts;

    for (const char *method = inner->methods; *method; method += strcspn(method, ","), method += *method == ',')
        if (!methods_match(outer->methods, method, strcspn(method, ","), MATCH_SURELY))
            return false;
    return outer->is_tls == inner->is_tls && rules_cover(&(Rules){&hosts, 1}, &inner->hosts) &&
           path_covers(outer->uri, inner->uri) &&
           (!*uri_query(outer->uri) || streq(uri_query(outer->uri), uri_query(inner->uri)));
}

void url_rules_done(UrlRules *rules) {
    for (size_t i = 0; i < rules->count; i++)
        url_rule_done(&rules->items[i]);
    free(rules->items);
    *rules = (UrlRules){0};
}

int url_rules_add(UrlRules *rules, const char *text, bool is_option, Error *error) {
    /* The array doubles whenever the count is a power of two. */
    if ((rules->count & (rules->count - 1)) == 0) {
        UrlRule *items = reallocarray(rules->items, MAX(2 * rules->count, 1), sizeof(UrlRule));
        if (!items)
            return error_oom(error);
        rules->items = items;
    }

    int r = url_rule_parse(text, &rules->items[rules->count], error);
    if (r >= 0)
        rules->items[rules->count++].hosts.is_option = is_option;
    return r;
}
