#include "profiles.h"

#include <fnmatch.h>

#include "base/strv.h"

static void expect(const Profile *profile, const char *destination, Reason reason, const char *words) {
    Explanation explanation;
    Error error;

    assert_int_equal(advice_explain(profile, "GET", destination, &explanation, &error), 0);
    assert_contains(explanation.sentence, words);
    assert_int_equal(explanation.verdict.reason, reason);
}

static void a_rule_has_one_spelling(void **state) {
    static const char *const cases[][2] = {
        {"OK.Test.", "ok.test"},
        {"*.Bücher.test:0443", "*.xn--bcher-kva.test:443"},
        {"10.0.0.1/32:1-9", "10.0.0.1:1-9"},
        {"[2001:DB8:0::/32]:*", "[2001:db8::/32]:*"},
        {"[::1]", "::1"},
        {"*:22-22", "*:22"},
    };
    RuleText text;
    Error error;

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        assert_int_equal(rule_normalize(cases[i][0], &text, &error), 0);
        assert_string_equal(text.text, cases[i][1]);
    }
}

static void a_bad_line_is_refused_with_the_right_form(void **state) {
    static const char *const cases[][2] = {
        {"Allow=ok.test/org/*", "write ok.test"},
        {"Allow=ok.test/org/*", "GET https://ok.test/org/*"},
        {"Ask=https://ok.test", "GET https://ok.test/**"},
        {"Allow=*ok.test", "*.example.org"},
        {"Allow=ok.test:65536", "1 to 65535"},
        {"Allow=a.test,b.test", "is not a rule"},
        {"Deny=10.1.2.3/8", "10.0.0.0/8"},
        {"Allow=0x7f.1", "is not a rule"},
        {"AllowPrivate=ok.test", "address or range"},
        {"OnDenied=panic", "log, freeze or stop"},
        {"UpstreamProxy=https://p:1", "http://"},
        {"UpstreamProxy=http://u:p@p:1", "not secret"},
    };

    expect_bad_lines("Network", cases, ELEMENTSOF(cases));
}

static void deny_beats_allow_and_the_rest_is_denied(void **state) {
    AUTO(profile_freep) Profile *profile = profile_of("[Network]\nAllow=*.ok.test db.test:5432\nDeny=up.ok.test\n");

    expect(profile, "http://u:p@A.b.ok.test/x", REASON_ALLOWED, "a.b.ok.test:80: Allow=*.ok.test in profile p");
    expect(profile, "db.test:5432", REASON_ALLOWED, "Allow=db.test:5432");
    expect(profile, "up.ok.test", REASON_DENY_RULE, "Deny=up.ok.test in profile p");
    expect(profile, "db.test", REASON_NO_RULE, "blocked db.test:443: no rule in profile p");
    expect(profile, "ok.test", REASON_NO_RULE, "no rule");
    expect(profile, "notok.test", REASON_NO_RULE, "no rule");
}

static void the_guard_refuses_what_is_not_public(void **state) {
    static const char *const cases[][2] = {
        {"127.1", "loopback"},
        {"2130706433", "loopback"},
        {"0.0.0.0", "loopback"},
        {"localhost", "loopback"},
        {"[::1]", "loopback"},
        {"172.31.255.255", "private"},
        {"192.168.0.1", "private"},
        {"[fd12::1]", "private"},
        {"100.127.0.1", "carrier-grade"},
        {"169.254.1.1", "link-local"},
        {"[fe80::1]", "link-local"},
        {"224.0.0.1", "multicast"},
        {"[ff02::1]", "multicast"},
        {"168.63.129.16", "metadata"},
        {"[fd00:ec2::254]", "metadata"},
        {"[::ffff:10.0.0.1]", "wrapped"},
        {"[64:ff9b::a00:1]", "wrapped"},
        {"[2002:a00:1::]", "wrapped"},
        {"[2001::1]", "reserved"},
        {"255.255.255.255", "reserved"},
    };
    AUTO(profile_freep) Profile *profile = profile_of("[Network]\nAllow=*\n");

    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        expect(profile, cases[i][0], REASON_ADDRESS_GUARD, cases[i][1]);
    expect(profile, "172.32.0.1", REASON_ALLOWED, "Allow=*");
    expect(profile, "[2a00:45::1]", REASON_ALLOWED, "Allow=*");
}

static void a_metadata_address_opens_only_when_it_is_named_exactly(void **state) {
    AUTO(profile_freep)
    Profile *wide = profile_of("[Network]\nAllow=*\nAllowPrivate=0.0.0.0/0 ::/0\nDeny=10.9.0.0/16\n");
    AUTO(profile_freep) Profile *exact = profile_of("[Network]\nAllow=*\nAllowPrivate=169.254.169.254\n");

    expect(wide, "169.254.169.253", REASON_ALLOWED, "Allow=*");
    expect(wide, "169.254.169.254", REASON_ADDRESS_GUARD, "named exactly");
    expect(wide, "[64:ff9b::169.254.169.254]", REASON_ADDRESS_GUARD, "named exactly");
    expect(wide, "[::ffff:10.9.0.1]", REASON_DENY_RULE, "Deny=10.9.0.0/16");
    expect(exact, "169.254.169.254", REASON_ALLOWED, "Allow=*");
}

static void an_option_stays_within_the_rules_and_the_ceiling(void **state) {
    AUTO(profile_freep) Profile *profile = profile_of("[Network]\nAllow=a.x.test:22\n[Ceiling]\nAllow=*.x.test\n");
    static const char *const above[] = {"x.test", "*", "b.x.test:22", "a.x.test:22-23", "1.2.3.4"};
    Limits maximum = profile_maximum(profile);
    Error error;

    for (size_t i = 0; i < ELEMENTSOF(above); i++) {
        assert_int_equal(profile_apply_option(profile, &maximum, "Allow", above[i], &error), -EINVAL);
        assert_int_equal(error.kind, ERROR_ABOVE_CEILING);
    }
    assert_int_equal(profile_apply_option(profile, &maximum, "AllowPrivate", "10.0.0.0/8", &error), -EINVAL);
    assert_int_equal(profile_apply_option(profile, &maximum, "HoldSec", "1", &error), -EINVAL);
    assert_int_equal(profile_apply_option(profile, &maximum, "Allow", "*.b.x.test", &error), 0);
    expect(profile, "c.b.x.test", REASON_ALLOWED, "Allow=*.b.x.test as an option to profile p");
    expect(profile, "b.x.test", REASON_NO_RULE, "no rule");
}

static const char *field_of_refusal(const char *name, void *host) {
    return streq(name, "CORDON_HOST")     ? host
           : streq(name, "CORDON_EVENT")  ? "connect"
           : streq(name, "CORDON_REASON") ? "no-rule"
           : streq(name, "CORDON_PORT")   ? "443"
                                          : NULL;
}

static void a_task_cannot_word_its_own_suggestion(void **state) {
    static const char *const hosts[] = {"no.test", "no.test", "*", "a.test *", "a.test\nAllow=*", "169.254.169.254"};
    AUTO(strv_freep) char **lines = NULL;

    for (size_t i = 0; i < ELEMENTSOF(hosts); i++)
        assert_int_equal(advice_suggest(&lines, field_of_refusal, (void *) hosts[i]), 0);
    assert_int_equal(strv_length(lines), 2);
    assert_true(strv_contains(lines, "Allow=no.test:443") && lines[1][0] == '#');
}

static const char *const hosts[] = {"a", "b", "ab", "a.a", "b.a", "a.b", "a.ab", "b.b.a", "c.a", "c.b", "c.b.a", "c"};
static const char *const patterns[] = {"*", "a", "b", "a.a", "b.a", "*.a", "*.b", "*.b.a"};

static void rules_match_and_cover_as_globs_and_port_ranges_would(void **state) {
    uint64_t seed = 3;

    for (int round = 0; round < 5000; round++) {
        AUTO(rules_done) Rules rules = {0};
        struct {
            const char *glob;
            unsigned first, last;
        } model[5];
        bool covered = true;
        Error error;

        for (size_t i = 0; i < ELEMENTSOF(model); i++) {
            char text[64];

            model[i].glob = patterns[random_below(&seed, ELEMENTSOF(patterns))];
            model[i].first = 1 + random_below(&seed, 4);
            model[i].last = model[i].first + random_below(&seed, 4);
            snprintf(text, sizeof(text), "%s:%u-%u", model[i].glob, model[i].first, model[i].last);
            assert_int_equal(rules_add(&rules, text, DEFAULT_PORTS_WEB, false, &error), 0);
        }

        /* The first rule is put to the others. */
        const Rules others = {rules.items + 1, rules.count - 1};
        for (size_t n = 0; n < ELEMENTSOF(hosts) * 9; n++) {
            Target target;

            assert_true(target_set(&target, hosts[n / 9], strlen(hosts[n / 9]), (uint16_t) (n % 9)));
            for (size_t i = 0; i < ELEMENTSOF(model); i++)
                assert_int_equal(rule_matches(&rules.items[i], &target), fnmatch(model[i].glob, target.host, 0) == 0 &&
                                                                             target.port >= model[i].first &&
                                                                             target.port <= model[i].last);
            covered &= !rule_matches(&rules.items[0], &target) || rules_find(&others, &target);
        }
        assert_int_equal(rules_cover(&others, &rules.items[0]), covered);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_has_one_spelling),
        cmocka_unit_test(a_bad_line_is_refused_with_the_right_form),
        cmocka_unit_test(deny_beats_allow_and_the_rest_is_denied),
        cmocka_unit_test(the_guard_refuses_what_is_not_public),
        cmocka_unit_test(a_metadata_address_opens_only_when_it_is_named_exactly),
        cmocka_unit_test(an_option_stays_within_the_rules_and_the_ceiling),
        cmocka_unit_test(a_task_cannot_word_its_own_suggestion),
        cmocka_unit_test(rules_match_and_cover_as_globs_and_port_ranges_would),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
