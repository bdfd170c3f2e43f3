#include "unit.h"

#include <regex.h>

#include "policy/url-rule.h"

static void a_path_has_one_spelling(void **state) {
    static const char *const cases[][2] = {
        {"/", "/"},
        {"//a///b//", "/a/b/"},
        {"/a/./b/../c/.", "/a/c/"},
        {"/../../a/..", "/"},
        {"/a/%2e%2E/b/.%2e/c", "/c"},
        {"/%61%2d%7E/%2f%40@/é%c3%a9", "/a-~/%2F%40@/%C3%A9%C3%A9"},
        {"/a;v=1/a...b/.../.git/100%25", "/a;v=1/a...b/.../.git/100%25"},
        {"/a/..?x=/../%zz%2525", "/?x=/../%zz%2525"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(buffer_done) Buffer out = {0};

        assert_null(uri_normalize(cases[i][0], strlen(cases[i][0]), &out));
        assert_string_equal(buffer_data(&out), cases[i][1]);
    }
}

static void an_ambiguous_path_is_refused(void **state) {
    static const char *const cases[][2] = {
        {"", "slash"},          {"a/b", "slash"},           {"/a b", "space"},       {"/a#b", "fragment"},
        {"/a\\b", "backslash"}, {"/a%", "encodes nothing"}, {"/%u002e", "nothing"},  {"/a%00", "control"},
        {"/a%0d", "control"},   {"/%252e", "twice"},        {"/%25%32%66", "twice"}, {"/%25u002e", "twice"},
        {"/%c0%ae", "UTF-8"},   {"/a/..%2fb", "dot"},       {"/a%5c..%5cb", "dot"},  {"/a/..;x/b", "dot"},
        {"/a/.%3bx/b", "dot"},  {"/a/..%20/b", "dot"},      {"/a/..%3f", "dot"},     {"/a;%2f../b", "dot"},
    };
    AUTO(buffer_done) Buffer out = {0}, longest = {0};

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        assert_contains(uri_normalize(cases[i][0], strlen(cases[i][0]), &out) ?: cases[i][0], cases[i][1]);
    assert_int_equal(out.size, 0);

    buffer_printf(&longest, "/%0*d", (int) URI_LENGTH_MAX, 0);
    assert_non_null(uri_normalize(buffer_data(&longest), URI_LENGTH_MAX + 1, &out));
    assert_null(uri_normalize(buffer_data(&longest), URI_LENGTH_MAX, &out));
    assert_true(path_matches("/0*0", buffer_data(&out), MATCH_SURELY));
}

typedef struct Case {
    const char *pattern, *text;
    bool surely, perhaps;
} Case;

static void check(const Case *cases, size_t count, bool (*matches)(const char *, const char *, Match)) {
    for (const Case *item = cases; item < cases + count; item++)
        if (matches(item->pattern, item->text, MATCH_SURELY) != item->surely ||
            matches(item->pattern, item->text, MATCH_PERHAPS) != item->perhaps)
            fail_msg("%s against %s", item->text, item->pattern);
}

static void a_path_matches_surely_in_every_reading_and_perhaps_in_one(void **state) {
    static const Case cases[] = {
        {"/**", "/", true, true},
        {"/", "/a", false, false},
        {"/a/**", "/a", true, true},
        {"/a/**", "/ab", false, false},
        {"/a/*", "/a/", false, false},
        {"/a/*", "/a/b/?c/d", true, true},
        {"/a/*", "/a/b/c", false, false},
        {"/**/b/*.txt", "/b/a/b/c.txt", true, true},
        {"/@a", "/%40a", true, true},
        {"/%2A", "/a", false, false},
        {"/a", "/A", false, true},
        {"/a", "/a.", false, true},
        {"/a", "/a%3Fb", false, true},
        {"/a/b", "/a%2Fb", false, true},
        {"/a/b", "/a%5Cb", false, true},
        {"/a/b", "/a;x/b", false, true},
        {"/a/b", "/a;x%2Fy/b", false, true},
        {"/a/b", "/a%3Bx%2Fb", false, true},
        {"/*/c", "/a%2Fb/c", false, true},
        {"/*%2F*/c", "/a%2Fb/c", true, true},
        {"/**/c", "/a%2Fb/c", true, true},
        {"/*/c", "/;x/c", false, true},
        {"/*.txt", "/key.pem;.txt", false, true},
        {"/*.txt", "/key.pem%23.txt", false, true},
        {"/*", "/a;v=1", true, true},
    };

    check(cases, ELEMENTSOF(cases), path_matches);
}

static void a_condition_looks_at_every_parameter_that_might_be_meant(void **state) {
    static const Case cases[] = {
        {"", "a=b", true, true},
        {"s=up", "", false, false},
        {"s=up", "x=1&%73=u%70", true, true},
        {"s=up", "s=upper&xs=up", false, false},
        {"s=up", "s=up&s=down", false, true},
        {"s=up", "s=up&x=1;s=down", false, true},
        {"s=up", "s=up&S[]=down", false, true},
        {"s=up", "x=1;s=up", false, true},
        {"s=up", "S=UP", false, true},
        {"s=up", "s=up%00x", false, true},
        {"s=a%20*", "s=a+b", true, true},
        {"force", "force=0", true, true},
        {"a=1&b=2", "b=2&a=1", true, true},
        {"a=1&b=2", "a=1", false, false},
    };

    check(cases, ELEMENTSOF(cases), query_matches);
}

static void random_path(uint64_t *seed, const char *const *pieces, size_t count, Buffer *path) {
    buffer_append_string(path, "/");
    for (uint32_t left = random_below(seed, 9); left > 0; left--)
        buffer_append_string(path, pieces[random_below(seed, count)]);
}

/* Some of these patterns have a ** that is no whole segment, and are not rules. */
static bool random_rule(uint64_t *seed, UrlRule *ret) {
    static const char *const pieces[] = {"a", "b", "/", "/a", "*", "/*", "/**/"};
    AUTO(buffer_done) Buffer text = {0};

    buffer_append_string(&text, "GET https://h");
    random_path(seed, pieces, ELEMENTSOF(pieces), &text);
    return url_rule_parse(buffer_data(&text), ret, &(Error){0}) >= 0;
}

/* A server with some of the habits, written apart from the code under test. */
static void serve(const char *uri, uint32_t habits, Buffer *ret) {
    AUTO_FREE char *path = habits & 1 ? path_decode(uri) : strdup(uri);
    char *cursor = path, *segment;

    while ((segment = strsep(&cursor, habits & 2 ? "/\\" : "/"))) {
        if (habits & 4)
            segment[strcspn(segment, ";")] = 0;
        assert_false(streq(segment, "..") || streq(segment, "."));
        if (*segment)
            buffer_printf(ret, "/%s", segment);
    }
}

static bool regex_matches(const char *pattern, const char *path, int flags) {
    AUTO(buffer_done) Buffer text = {0};
    regex_t regex;

    buffer_append_string(&text, "^");
    for (; *pattern; pattern++)
        if (startswith(pattern, "/**")) {
            buffer_append_string(&text, "(/[^/]+)*");
            pattern += 2;
        } else if (*pattern == '*')
            buffer_append_string(&text, "[^/]*");
        else if (!streq(pattern, "/"))
            buffer_append(&text, pattern, 1);
    buffer_append_string(&text, "$");

    assert_int_equal(regcomp(&regex, buffer_data(&text), REG_EXTENDED | REG_NOSUB | flags), 0);
    bool matches = regexec(&regex, path, 0, NULL, 0) == 0;
    regfree(&regex);
    return matches;
}

static void no_server_reads_a_forwarded_path_against_the_verdict(void **state) {
    static const char *const pieces[] = {"a", "b", "A", "/", "/", "/a", "/..", ".", "%2e", "%2F", "%5c", ";", "%61"};
    unsigned sure = 0, doubtful = 0, covered = 0;
    uint64_t seed = 4;

    for (int round = 0; round < 6000; round++) {
        AUTO(buffer_done) Buffer sent = {0}, path = {0}, again = {0}, served = {0};
        AUTO(url_rule_done) UrlRule rule = {0}, outer = {0};

        random_path(&seed, pieces, ELEMENTSOF(pieces), &sent);
        if (!random_rule(&seed, &rule) || uri_normalize(buffer_data(&sent), sent.size, &path))
            continue;
        assert_null(uri_normalize(buffer_data(&path), path.size, &again));
        assert_buffer(&again, buffer_data(&path), path.size);

        bool surely = path_matches(rule.uri, buffer_data(&path), MATCH_SURELY);
        bool perhaps = path_matches(rule.uri, buffer_data(&path), MATCH_PERHAPS);
        serve(buffer_data(&path), random_below(&seed, 8), &served);
        bool is_plain = !strpbrk(buffer_data(&path), "%;."), exact = regex_matches(rule.uri, buffer_data(&served), 0);
        if ((surely && !exact) || (is_plain && surely != exact) ||
            (!perhaps && regex_matches(rule.uri, buffer_data(&served), REG_ICASE)))
            fail_msg("%s, served as %s, against %s", buffer_data(&path), buffer_data(&served), rule.uri);

        if (surely && random_rule(&seed, &outer) && url_rule_covers(&outer, &rule)) {
            assert_true(path_matches(outer.uri, buffer_data(&path), MATCH_SURELY));
            covered++;
        }
        sure += surely;
        doubtful += perhaps && !surely;
    }
    assert_true(sure > 100 && doubtful > 100 && covered > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_has_one_spelling),
        cmocka_unit_test(an_ambiguous_path_is_refused),
        cmocka_unit_test(a_path_matches_surely_in_every_reading_and_perhaps_in_one),
        cmocka_unit_test(a_condition_looks_at_every_parameter_that_might_be_meant),
        cmocka_unit_test(no_server_reads_a_forwarded_path_against_the_verdict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
