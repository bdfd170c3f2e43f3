/* Rules as people write them. */

#include <idn2.h>
#include <stdio.h>

#include "base/library.h"
#include "base/text.h"
#include "policy/url-rule.h"

#define FUNCTIONS(X) X(idn2_lookup_u8) X(idn2_strerror)
LIBRARY(idn2, "libidn2.so.0", FUNCTIONS)

static bool is_ascii(const char *text) {
    for (; *text; text++)
        if ((unsigned char) *text >= 0x80)
            return false;
    return true;
}

int host_to_ascii(const char *host, char **ret, Error *error) {
    if (is_ascii(host))
        return (*ret = strdup(host)) ? 0 : error_oom(error);

    int r = idn2_load(error);
    if (r < 0)
        return r;
    r = idn2.idn2_lookup_u8((const uint8_t *) host, (uint8_t **) ret, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
    if (r != IDN2_OK)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.200s\" is not a valid international name: %s", host,
                         idn2.idn2_strerror(r));
    return 0;
}

int rule_normalize(const char *text, RuleText *ret, Error *error) {
    char converted[RULE_LENGTH_MAX + 2];
    Rule rule;
    int r;

    if (!is_ascii(text) && strlen(text) <= RULE_LENGTH_MAX) {
        const char *name = startswith(text, "*.") ?: text, *rest = name + strcspn(name, ":/");
        AUTO_FREE char *unicode = strndup(name, (size_t) (rest - name)), *ascii = NULL;

        if ((r = unicode ? host_to_ascii(unicode, &ascii, error) : error_oom(error)) < 0)
            return r;
        /* A look-alike of "*" must not become a wildcard. */
        if (strpbrk(ascii, "*:/"))
            return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.200s\" is not a valid international name", unicode);
        snprintf(converted, sizeof(converted), "%.*s%s%s", (int) (name - text), text, ascii, rest);
        text = converted;
    }

    r = rule_parse(text, DEFAULT_PORTS_WEB, &rule, error);
    if (r >= 0)
        *ret = rule_format(&rule);
    return r;
}

int url_rule_normalize(const char *text, char **ret, Error *error) {
    const char *scheme = strstr(text, "://"), *host = scheme ? scheme + strlen("://") : text;
    AUTO_FREE char *authority = strndup(host, strcspn(host, "/?#" WHITESPACE));
    AUTO(buffer_done) Buffer converted = {0};
    AUTO(url_rule_done) UrlRule rule = {0};
    RuleText ascii;
    int r;

    if (!authority)
        return error_oom(error);
    if (!is_ascii(authority) && !strchr(authority, '@')) {
        if ((r = rule_normalize(authority, &ascii, error)) < 0)
            return r;
        buffer_printf(&converted, "%.*s%s%s", (int) (host - text), text, ascii.text, host + strlen(authority));
        text = buffer_data(&converted);
    }

    r = url_rule_parse(text, &rule, error);
    if (r >= 0)
        *ret = TAKE_PTR(rule.text);
    return r;
}
