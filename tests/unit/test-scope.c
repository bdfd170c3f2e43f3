#include "profiles.h"

#include "base/strv.h"

static void expect(const Profile *profile, const char *request, Reason reason, const char *words) {
    const char *space = strchr(request, ' ');
    AUTO_FREE char *method = space ? strndup(request, (size_t) (space - request)) : NULL;
    Explanation explanation;
    Error error;

    assert_int_equal(advice_explain(profile, method, space ? space + 1 : request, &explanation, &error), 0);
    if (explanation.verdict.reason != reason)
        fail_msg("%s: %s", request, explanation.sentence);
    assert_contains(explanation.sentence, words);
}

static Egress egress_of(const Profile *profile) {
    Egress egress;

    assert_int_equal(egress_from_profile(profile, &egress, &(Error){0}), 0);
    return egress;
}

static Target target_of(const char *text) {
    Target target;

    assert_true(target_parse(&target, text, strlen(text), 443));
    return target;
}

static void a_url_rule_has_one_spelling(void **state) {
    static const char *const cases[][2] = {
        {"get \t HTTPS://API.Test./a//%62/../c", "GET https://api.test/a/c"},
        {"GET, post|GET PUT wss://*.bücher.test:8443/ü/**", "GET,POST,PUT https://*.xn--bcher-kva.test:8443/%C3%BC/**"},
        {"GET,* http://[2001:db8::1]/?a=b*&c", "* http://[2001:db8::1]/?a=b*&c"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO_FREE char *text = NULL;

        assert_int_equal(url_rule_normalize(cases[i][0], &text, &(Error){0}), 0);
        assert_string_equal(text, cases[i][1]);
    }
}

static void a_bad_line_is_refused_with_the_right_form(void **state) {
    static const char *const cases[][2] = {
        {"Deny=DELTE https://a.test/**", "nearest is DELETE"},
        {"Deny=POST https://a.test", "add /**"},
        {"Allow=TRACE https://a.test/", "always refused"},
        {"Allow=GET ftp://a.test/", "not a rule for HTTP"},
        {"Allow=b.test GET https://a.test/", "line of its own"},
        {"Allow=GET https://a.test/ b.test", "line of its own"},
        {"Allow=GET https://u:hunter2@a.test/", "password"},
        {"Allow=GET https://a.test/a**", "whole segment"},
        {"Allow=GET https://a.test/a?*", "NAME=VALUE"},
        {"Allow=GET https://a.test/..%2f", "dot segment"},
        {"AllowPyPI=requests>=2", "exact version"},
        {"AllowPyPI=requests==2.*", "exact version"},
        {"AllowNpm=a@^1.0.0", "exact version"},
        {"AllowNpm=a@1.2", "exact version"},
        {"AllowNpm=a/b", "exact version"},
        {"PyPIIndex=mirror.test", "plain URL"},
        {"NpmRegistry=https://u:hunter2@a.test/", "password"},
    };

    expect_bad_lines("Network", cases, ELEMENTSOF(cases));
}

static void an_allow_rule_opens_the_connection_and_only_its_requests(void **state) {
    AUTO(profile_freep) Profile *profile = profile_of("[Network]\nAllow=GET,PUT https://a.test/r/**\nAllow=b.test\n");
    AUTO(egress_done) Egress egress = egress_of(profile);
    Target scoped = target_of("a.test"), open = target_of("b.test");

    expect(profile, "a.test:443", REASON_ALLOWED, "URL rules decide");
    expect(profile, "HEAD https://a.test/x/../r/1", REASON_ALLOWED, "HEAD https://a.test:443/r/1: Allow=GET,PUT");
    expect(profile, "POST https://a.test/r/1?q", REASON_NO_RULE, "no rule in profile p allows POST /r/1");
    expect(profile, "http://a.test/r/1", REASON_NO_RULE, "no rule");
    expect(profile, "http://a.test:443/r/1", REASON_NO_RULE, "no rule");
    expect(profile, "https://a.test/r/..;/x", REASON_AMBIGUOUS, "hidden dot segment");
    expect(profile, "ssh://a.test:443", REASON_PROTOCOL, "only HTTP");
    assert_int_equal(egress_decide_lookup(&egress, &scoped).reason, REASON_ALLOWED);
    assert_int_equal(egress_inspection(&egress, &scoped), INSPECTION_RULES);
    assert_int_equal(egress_inspection(&egress, &open), INSPECTION_NONE);
}

static void deny_beats_ask_which_beats_allow_on_every_way_there(void **state) {
    AUTO(profile_freep)
    Profile *profile =
        profile_of("[Network]\nAllow=a.test:* d.test:* db.test:5432 45.0.0.2\nAsk=db.test new.test no.test\n"
                   "Deny=no.test\nAsk=POST https://a.test/**\nDeny=* https://a.test/x/**\n"
                   "Ask=POST https://c.test/m\nDeny=GET https://d.test:443/x\n");
    AUTO(egress_done) Egress egress = egress_of(profile);
    Target address = target_of("45.0.0.2"), scoped = target_of("a.test"), asking = target_of("new.test");

    expect(profile, "https://a.test/y", REASON_ALLOWED, "Allow=a.test:*");
    expect(profile, "POST http://a.test:81/y", REASON_ASK, "needs approval for POST");
    expect(profile, "POST http://a.test:81/X", REASON_DENY_RULE, "Deny=* https://a.test/x/**");
    expect(profile, "POST https://c.test/m", REASON_ASK, "Ask=POST https://c.test/m in profile p");
    expect(profile, "POST https://c.test/M", REASON_NO_RULE, "no rule");
    expect(profile, "HEAD http://d.test/x", REASON_DENY_RULE, "Deny=GET");
    expect(profile, "ssh://d.test", REASON_ALLOWED, "Allow=d.test:*");
    expect(profile, "db.test:5432", REASON_ASK, "Ask=db.test");
    expect(profile, "https://new.test/", REASON_ASK, "Ask=new.test");
    expect(profile, "new.test:22", REASON_NO_RULE, "no rule");
    expect(profile, "no.test", REASON_DENY_RULE, "Deny=no.test");
    assert_int_equal(egress_decide_lookup(&egress, &asking).reason, REASON_ALLOWED);
    assert_int_equal(egress_decide_presented(&egress, &address, &scoped, "name").reason, REASON_SERVER_NAME);
    assert_int_equal(egress_decide_presented(&egress, &address, &asking, "name").reason, REASON_SERVER_NAME);
}

static void an_override_counts_as_well_as_the_method(void **state) {
    static const struct {
        const char *method, *uri, *name, *value;
        Reason reason;
    } cases[] = {
        {"POST", "/", "X-HTTP-Method-Override", "GET", REASON_ALLOWED},
        {"PATCH", "/", "X-HTTP-Method-Override", "GET", REASON_NO_RULE},
        {"GET", "/", "x_http_method", "delete", REASON_DENY_RULE},
        {"GET", "/", "X-Method-Override", "PUT", REASON_ASK},
        {"GET", "/", "X-Method-Override", "GET, DELETE", REASON_AMBIGUOUS},
        {"GET", "/", "X-Method-Override", "trace", REASON_PROTOCOL},
        {"PUT", "/?a;%5Fmethod=DELETE", "Accept", "DELETE", REASON_DENY_RULE},
        {"GET", "/?.method=POST", "X-HTTP-Method", "GET", REASON_AMBIGUOUS},
        {"GET", "/", "X-Rewrite-URL", "/a", REASON_AMBIGUOUS},
        {"get", "/", "Accept", "", REASON_NO_RULE},
        {"CONNECT", "/", "Accept", "", REASON_PROTOCOL},
    };
    AUTO(profile_freep)
    Profile *profile = profile_of("[Network]\nAllow=GET,POST https://a.test/\nAsk=PUT https://a.test/\n"
                                  "Deny=DELETE https://a.test/\n");
    AUTO(egress_done) Egress egress = egress_of(profile);
    Target target = target_of("a.test");

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        HttpRequest request = {.target = &target,
                               .is_tls = true,
                               .method = cases[i].method,
                               .uri = cases[i].uri,
                               .uri_size = strlen(cases[i].uri)};
        AUTO(buffer_done) Buffer uri = {0};

        http_request_note_header(&request, cases[i].name, cases[i].value);
        Verdict verdict = egress_decide_request(&egress, &request, &uri);
        if (verdict.reason != cases[i].reason)
            fail_msg("case %zu: %s", i, verdict.rule);
    }
}

static void a_caller_cannot_lift_a_scope_that_the_ceiling_does_not_name(void **state) {
    AUTO(profile_freep)
    Profile *profile = profile_of("[Network]\nAllow=GET https://a.test/r/*/i\nAllow=GET https://b.test/r\n"
                                  "Deny=DELETE https://b.test/**\n"
                                  "[Ceiling]\nAllow=*.test:* b.test\nAllow=POST https://a.test/r/**\n");

    expect_option(profile, "Allow", "a.test", "would lift the URL rules that profile p has for a.test");
    expect_option(profile, "Allow", "a.test:22", "would lift");
    expect_option(profile, "Allow", "*.test", "would lift");
    expect_option(profile, "Allow", "GET https://a.test/r/**/i", "would lift");
    expect_option(profile, "Allow", "* https://a.test/r/1/i", "would lift");
    expect_option(profile, "Allow", "GET https://a.example/", "outside the rules");
    expect_option(profile, "Allow", "HEAD https://a.test/r/x*/i?q=1", NULL);
    expect_option(profile, "Allow", "POST https://a.test/r/*", NULL);
    expect_option(profile, "Allow", "GET https://c.test/", NULL);
    expect_option(profile, "Allow", "b.test", NULL);
    expect_option(profile, "Ask", "PUT https://*.test/**", NULL);
    expect_option(profile, "Ask", "d.test", NULL);

    expect(profile, "DELETE https://b.test/r", REASON_DENY_RULE, "Deny=");
    expect(profile, "PUT https://b.test/r", REASON_ASK, "as an option to profile p");
    expect_option(profile, "Ask", "POST https://b.test/r", NULL);
    expect(profile, "POST https://b.test/r?_method=PUT", REASON_ASK, "profile p, and Ask=POST https://b.test/r");
    expect(profile, "PUT https://a.test/r", REASON_NO_RULE, "no rule");
    expect(profile, "d.test", REASON_NO_RULE, "no rule");
}

static void a_list_of_packages_is_all_that_its_registry_serves(void **state) {
#define FILES "https://files.pythonhosted.org/packages/ab/cd/"
#define NPM "https://registry.npmjs.org/"
    static const char *const admitted[] = {"https://pypi.org/simple/zope-interface/",
                                           "https://pypi.org/simple/Zope._Interface",
                                           "https://pypi.org/simple/urllib3/",
                                           FILES "zope.interface-6.0.tar.gz",
                                           FILES "zope_interface-6.0-1-cp311-abi3-any.whl.metadata",
                                           FILES "urllib3-2.2.0-py3-none-any.whl",
                                           FILES "urllib3-1.26%2Bcpu.zip",
                                           NPM "left-pad",
                                           NPM "left-pad/-/left-pad-1.3.0-beta.1.tgz",
                                           NPM "@a%2fb",
                                           NPM "@a/b/1.2.3",
                                           NPM "@a/b/-/b-1.2.3.tgz",
                                           NPM "%40all%2Fany"};
    static const char *const others[] = {"https://pypi.org/simple/",
                                         "http://pypi.org/simple/zope/",
                                         "https://pypi.org/SIMPLE/evil/",
                                         "https://pypi.org/simple/zope-interface-2/",
                                         "https://pypi.org/simple/urllib3/?leak",
                                         "POST https://pypi.org/simple/urllib3/",
                                         FILES "zope.interface-2-6.0.tar.gz",
                                         FILES "urllib3-2.2.1.tar.gz",
                                         FILES "zope_interface-evil-6.0-py3-none-any.whl",
                                         FILES "evil-1.whl;/urllib3-2.2.tar.gz",
                                         FILES "evil-1.tar.gz%3F/urllib3-2.2.tar.gz",
                                         NPM "left-pad2",
                                         NPM "Left-Pad",
                                         NPM "left-pad/-/evil-1.0.0.tgz",
                                         NPM "left-pad/-/left-pad-x-1.0.0.tgz",
                                         NPM "@a/b/-/b-1.2.30.tgz",
                                         NPM "@allx/any",
                                         NPM "@a/left-pad",
                                         NPM "-/v1/search",
                                         "PUT " NPM "left-pad"};
    AUTO(profile_freep)
    Profile *profile = profile_of("[Network]\nAllow=*\nAllowPyPI=Zope_Interface urllib3==2.2 urllib3==1.26+CPU\n"
                                  "AllowNpm=left-pad @a/b@1.2.3 @all/*\n");
    AUTO(profile_freep)
    Profile *mirror = profile_of("[Network]\nAllowPyPI=a\nPyPIIndex=https://m.test:8443/py/simple\nAllowNpm=b\n"
                                 "NpmRegistry=https://m.test:8443\n");

    for (size_t i = 0; i < ELEMENTSOF(admitted); i++)
        expect(profile, admitted[i], REASON_ALLOWED, strstr(admitted[i], NPM) ? "AllowNpm=" : "AllowPyPI=");
    for (size_t i = 0; i < ELEMENTSOF(others); i++)
        expect(profile, others[i], REASON_PACKAGE, "in profile p");
    expect(profile, FILES "urllib3-3.tar.gz", REASON_PACKAGE, "has urllib3 only in version 2.2, 1.26+CPU, not 3");

    expect(mirror, "https://m.test:8443/py/simple/a/a-1.tar.gz", REASON_ALLOWED, "AllowPyPI=a");
    expect(mirror, "https://m.test:8443/py/packages/a-1.tar.gz", REASON_ALLOWED, "AllowPyPI=a");
    expect(mirror, "https://m.test:8443/b", REASON_ALLOWED, "AllowNpm=b");
    expect(mirror, "https://m.test:8443/py/simple/b/", REASON_PACKAGE, "does not list the package b");
    expect(mirror, FILES "a-1.tar.gz", REASON_NO_RULE, "no rule");
}

static void the_shipped_profiles_download_and_fetch_and_no_more(void **state) {
    static const char *const directories[] = {"policy/profiles", NULL};
    AUTO(profile_freep) Profile *packages = NULL, *fetch = NULL;

    assert_int_equal(profile_load(directories, "packages", &packages, &(Error){0}), 0);
    assert_int_equal(profile_load(directories, "fetch", &fetch, &(Error){0}), 0);
    STRV_FOREACH (rule, packages->network.allow)
        assert_true(strv_contains(fetch->network.allow, *rule));

    expect(packages, NPM "@types%2fnode", REASON_ALLOWED, "Allow=GET");
    expect(packages, "PUT https://crates.io/api/v1/crates/new", REASON_NO_RULE, "no rule");
    expect(packages, "https://github.com/", REASON_NO_RULE, "no rule");
    expect(fetch, "https://github.com/a/b/info/refs?service=git-upload-pack", REASON_ALLOWED, "Allow=GET");
    expect(fetch, "POST https://gitlab.com/a/b/c.git/git-upload-pack", REASON_ALLOWED, "Allow=POST");
    expect(fetch, "https://github.com/a/b/info/refs?service=git-receive-pack", REASON_DENY_RULE, "Deny=");
    expect(fetch, "POST https://github.com/a/b/git-receive-pack", REASON_NO_RULE, "no rule");
    expect(fetch, "POST https://gitlab.com/api/v4/projects/1/packages/x.git/git-upload-pack", REASON_DENY_RULE,
           "Deny=");
    expect_option(fetch, "Allow", "github.com", "outside the rules");
}

static const char *refused_request(const char *name, void *path) {
    static const char *const fields[][2] = {{"CORDON_EVENT", "http"},   {"CORDON_REASON", "no-rule"},
                                            {"CORDON_HOST", "a.test"},  {"CORDON_PORT", "443"},
                                            {"CORDON_SCHEME", "https"}, {"CORDON_METHOD", "PUT"}};

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        if (streq(name, fields[i][0]))
            return fields[i][1];
    return streq(name, "CORDON_PATH") ? path : NULL;
}

static void a_task_cannot_word_its_own_suggestion(void **state) {
    AUTO(strv_freep) char **lines = NULL;

    assert_int_equal(advice_suggest(&lines, refused_request, (char[]){"/a/**"}), 0);
    assert_int_equal(advice_suggest(&lines, refused_request, (char[]){"/a\nAllow=*"}), 0);
    assert_string_equal(lines[0], "Allow=PUT https://a.test/a/%2A%2A");
    assert_string_equal(lines[1], "# a.test:443: .");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_rule_has_one_spelling),
        cmocka_unit_test(a_bad_line_is_refused_with_the_right_form),
        cmocka_unit_test(an_allow_rule_opens_the_connection_and_only_its_requests),
        cmocka_unit_test(deny_beats_ask_which_beats_allow_on_every_way_there),
        cmocka_unit_test(an_override_counts_as_well_as_the_method),
        cmocka_unit_test(a_caller_cannot_lift_a_scope_that_the_ceiling_does_not_name),
        cmocka_unit_test(a_list_of_packages_is_all_that_its_registry_serves),
        cmocka_unit_test(the_shipped_profiles_download_and_fetch_and_no_more),
        cmocka_unit_test(a_task_cannot_word_its_own_suggestion),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
