/* A request's path, after a line that holds a rule: each is refused or has one spelling, and the two kinds of match
 * agree as far as they must. */

#include "fuzz.h"

#include "policy/url-rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *newline = memchr(data, '\n', size);
    size_t skipped = newline ? (size_t) (newline - data) + 1 : 0;
    AUTO_FREE char *line = strndup((const char *) data, skipped ? skipped - 1 : 0), *text = NULL;
    AUTO(url_rule_done) UrlRule rule = {0};
    AUTO(buffer_done) Buffer uri = {0}, again = {0};
    Error error;

    if (url_rule_normalize(line, &text, &error) >= 0) {
        require(url_rule_is_meant(text) && url_rule_parse(text, &rule, &error) == 0 && streq(rule.text, text));
        require(url_rule_covers(&rule, &rule));
    }
    if (uri_normalize((const char *) data + skipped, size - skipped, &uri))
        return 0;

    const char *path = buffer_data(&uri);
    require(!uri_normalize(path, uri.size, &again) && buffer_equals(&again, path, uri.size));
    require(path_matches("/**", path, MATCH_SURELY));
    if (rule.uri) {
        require(!path_matches(rule.uri, path, MATCH_SURELY) || path_matches(rule.uri, path, MATCH_PERHAPS));
        require(!query_matches(uri_query(rule.uri), uri_query(path), MATCH_SURELY) ||
                query_matches(uri_query(rule.uri), uri_query(path), MATCH_PERHAPS));
    }
    return 0;
}
