#include "policy/advice.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>

#include "base/strv.h"
#include "wire/addresses.h"

#define SUGGESTIONS_MAX 4096

static const struct {
    const char *scheme;
    uint16_t port;
} schemes[] = {{"https://", 443}, {"http://", 80},  {"wss://", 443}, {"ws://", 80},
               {"ssh://", 22},    {"git://", 9418}, {"ftp://", 21}};

static uint16_t default_port(const char *destination) {
    for (size_t i = 0; i < ELEMENTSOF(schemes); i++)
        if (strncasecmp(destination, schemes[i].scheme, strlen(schemes[i].scheme)) == 0)
            return schemes[i].port;
    return strstr(destination, "://") ? 0 : 443;
}

static int parse_destination(const char *destination, Target *ret, Error *error) {
    const char *scheme = strstr(destination, "://"), *start = scheme ? scheme + 3 : destination;
    const char *end = start + strcspn(start, "/?#"), *at = memrchr(start, '@', (size_t) (end - start));
    AUTO(buffer_done) Buffer authority = {0};
    AUTO_FREE char *ascii = NULL;
    struct in_addr number;

    start = at ? at + 1 : start;
    const char *rest = start + strcspn(start, ":/?#");
    AUTO_FREE char *host = strndup(start, (size_t) (rest - start));
    int r = host ? host_to_ascii(host, &ascii, error) : error_oom(error);
    if (r < 0)
        return r;

    /* A client reads 2130706433 or 0x7f.1 as an address. */
    bool is_number = *ascii && (rest == end || !memchr(rest + 1, ':', (size_t) (end - rest - 1))) &&
                     !strpbrk(ascii, WHITESPACE) && inet_aton(ascii, &number);
    Address address = is_number ? address_from_bytes(AF_INET, &number) : (Address){0};
    buffer_printf(&authority, "%s%.*s", is_number ? address_format(&address).text : ascii, (int) (end - rest), rest);

    if (!target_parse(ret, buffer_data(&authority), authority.size, default_port(destination)) || ret->port == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.200s\" is not a destination, such as example.org:443 or https://example.org/",
                         destination);
    return 0;
}

/* The verdict on the request that a client would make of the destination. Appends its method and URL. */
static Verdict decide_request(const Egress *egress, const Target *target, const char *method, const char *destination,
                              Buffer *subject) {
    const char *scheme = strstr(destination, "://"), *path = scheme ? scheme + strlen("://") : destination;
    AUTO(buffer_done) Buffer sent = {0}, decided = {0};
    char upper[METHOD_LENGTH_MAX + 1] = "";

    path += strcspn(path, "/?#");
    buffer_printf(&sent, "%s%.*s", *path == '/' ? "" : "/", (int) strcspn(path, "#"), path);
    for (size_t i = 0; i < METHOD_LENGTH_MAX && method[i]; i++)
        upper[i] = (char) toupper((unsigned char) method[i]);

    HttpRequest request = {.target = target,
                           .is_tls = scheme ? default_port(destination) == 443 : target->port != 80,
                           .method = upper,
                           .uri = buffer_data(&sent),
                           .uri_size = sent.size};
    Verdict verdict = egress_decide_request(egress, &request, &decided);
    const Buffer *shown = decided.size ? &decided : &sent;

    buffer_printf(subject, "%s %s://%s", upper, request.is_tls ? "https" : "http", target_format(target).text);
    text_append_escaped(subject, buffer_data(shown), shown->size);
    return verdict;
}

int advice_explain(const Profile *profile, const char *method, const char *destination, Explanation *ret,
                   Error *error) {
    AUTO(egress_done) Egress egress = {0};
    AUTO(buffer_done) Buffer subject = {0};
    Target target;
    int r;

    if (method && (!*method || method[strspn(method, LETTERS "-")]))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not an HTTP method, such as GET", method);
    if ((r = parse_destination(destination, &target, error)) < 0 ||
        (r = egress_from_profile(profile, &egress, error)) < 0)
        return r;

    Address address = target.address;
    if (target_is_localhost(&target))
        address_parse("127.0.0.1", &address);

    Verdict verdict = egress_decide(&egress, &target);
    if (!verdict_refuses(&verdict) && address.family) {
        Verdict guard = egress_decide_address(&egress, &address, target.port, address_is_own(&address));
        if (!verdict_allows(&guard))
            verdict = guard;
    }

    if (!verdict_refuses(&verdict) && target.port == DNS_PORT)
        verdict = verdict_of_dns_port();

    Inspection inspection = verdict_refuses(&verdict) ? INSPECTION_NONE : egress_inspection(&egress, &target);
    uint16_t port = default_port(destination);
    bool is_http = port == 80 || port == 443, is_request = is_http && (method || strchr(destination, '/'));

    if (inspection != INSPECTION_NONE && is_request) {
        Verdict on_request = decide_request(&egress, &target, method ?: "GET", destination, &subject);
        if (!verdict_allows(&on_request) || !verdict_asks(&verdict))
            verdict = on_request;
    } else
        buffer_append_string(&subject, target_format(&target).text);
    if (inspection == INSPECTION_RULES && !is_http)
        verdict = verdict_new(REASON_PROTOCOL, "URL rules apply there, so only HTTP can pass");

    *ret = (Explanation){.target = target, .verdict = verdict};
    snprintf(ret->sentence, sizeof(ret->sentence), "%s %.900s: %s%s%s",
             verdict_allows(&verdict) ? "allowed"
             : verdict_asks(&verdict) ? "needs approval for"
                                      : "blocked",
             buffer_data(&subject), verdict.rule,
             !verdict_refuses(&verdict) && !address.family ? ", if the address that it resolves to passes the guard"
                                                           : "",
             !verdict_refuses(&verdict) && inspection == INSPECTION_RULES && !is_request
                 ? "; URL rules decide on each request"
                 : "");
    return 0;
}

/* The task chose the method and the path, so its * is encoded, and the rule is read back. False if there is none. */
static bool suggest_request(const Target *target, RecordField *field, void *userdata, Buffer *line) {
    const char *method = field("CORDON_METHOD", userdata), *path = field("CORDON_PATH", userdata);
    const char *scheme = field("CORDON_SCHEME", userdata);
    AUTO(buffer_done) Buffer text = {0};
    AUTO(url_rule_done) UrlRule rule = {0};

    if (!method || !path || *path != '/' || method[strspn(method, LETTERS)])
        return false;

    bool is_tls = scheme ? streq(scheme, "https") : target->port != 80;
    bool is_plain = target->port == (is_tls ? 443 : 80) && target->address.family != AF_INET6;
    buffer_printf(&text, "%s %s://%s", method, is_tls ? "https" : "http",
                  is_plain ? target->host : target_format(target).text);
    for (; *path && *path != '?'; path++)
        buffer_printf(&text, *path == '*' ? "%%%02X" : "%c", *path);
    if (url_rule_parse(buffer_data(&text), &rule, &(Error){0}) < 0)
        return false;
    buffer_printf(line, "Allow=%s", rule.text);
    return true;
}

static void append_comment(Buffer *line, const Target *target, const char *rule) {
    buffer_printf(line, "# %s: ", target_format(target).text);
    text_append_escaped(line, rule, strlen(rule));
    /* A final backslash would continue the line. */
    buffer_append_string(line, ".");
}

int advice_suggest(char ***lines, RecordField *field, void *userdata) {
    const char *event = field("CORDON_EVENT", userdata), *reason = field("CORDON_REASON", userdata);
    const char *host = field("CORDON_HOST", userdata), *port = field("CORDON_PORT", userdata);
    const char *rule = field("CORDON_RULE", userdata) ?: "";
    AUTO(buffer_done) Buffer line = {0};
    Target target;

    /* The task chose the host, so it is read as a host again: it cannot become a wildcard or a second line. */
    if (!event || (!streq(event, "connect") && !streq(event, "http")) || !reason || !host ||
        !target_set(&target, host, strlen(host), port ? (uint16_t) strtoul(port, NULL, 10) : 0))
        return 0;

    const char *kind = target.address.family ? address_kind(&target.address) : NULL;
    if (!streq(reason, reason_name(REASON_NO_RULE)) || target.port == 0)
        append_comment(&line, &target, rule);
    else if (streq(event, "http")) {
        if (!suggest_request(&target, field, userdata, &line))
            append_comment(&line, &target, rule);
    } else if (kind)
        buffer_printf(&line, "# %s: it is %s, which needs both Allow= and AllowPrivate=.", target_format(&target).text,
                      kind);
    else
        buffer_printf(&line, "Allow=%s", target_format(&target).text);
    if (line.failed)
        return -ENOMEM;

    size_t count = strv_length(*lines);
    if (count > SUGGESTIONS_MAX || strv_contains(*lines, buffer_data(&line)))
        return 0;
    return strv_append(lines, count < SUGGESTIONS_MAX ? buffer_data(&line) : "# There are more, which are left out.");
}
