#include "profiles.h"

#include "base/strv.h"

#define FORGE "[Network]\nAllow=*.a.test b.test:8443\n[Secret forge]\nVariable=TOKEN\nHosts=API.a.test *.c.test:443\n"

/* As cordond would make it. The message points into the Draft. */
static int make_spec(const Profile *profile, Draft *draft, Message *ret, Error *error) {
    *draft = draft_new(MESSAGE_SPEC, 0);
    egress_to_draft(profile, draft);

    int r = grants_to_draft(profile, 1000, draft, error);
    assert_int_equal(draft_seal(draft, 0), 0);
    assert_true(message_parse(buffer_data(&draft->buffer), draft->buffer.size, MESSAGE_SIZE_MAX, ret) > 0);
    return r;
}

static Reason decide(const Grant *grant, const char *text, bool is_tls) {
    Target target;

    assert_true(target_parse(&target, text, strlen(text), 443));
    return grant_decide(grant, &target, is_tls).reason;
}

static void repeated_hosts_count_against_the_limit(void **state) {
    AUTO(profile_freep) Profile *profile = profile_of(FORGE);
    AUTO(buffer_done) Buffer value = {0};

    buffer_append_string(&value, "own:OWN:a.test");
    for (int i = 1; i < 256; i++)
        buffer_append_string(&value, ",a.test");
    expect_option(profile, "Secret", buffer_data(&value), NULL);
    buffer_append_string(&value, ",a.test");
    expect_option(profile, "Secret", buffer_data(&value), "256 items");
}

static void a_grant_reaches_the_gate_with_a_placeholder_of_its_own(void **state) {
    AUTO(profile_freep)
    Profile *profile = profile_of(FORGE "[Secret  forge]\nHeader=X-Key\nLifetimeSec=1h\nMint=/bin/mint 'a b' ''\n");
    AUTO(grants_done) Grants grants = {0}, again = {0};
    AUTO(draft_done) Draft draft = {0}, second = {0};
    Message spec;
    Error error;

    expect_option(profile, "Secret", "forge:OWN:x.a.test,*.y.a.test", NULL);
    expect_option(profile, "Secret", "forge:OWN:b.test", NULL);
    assert_int_equal(make_spec(profile, &second, &spec, &error), 0);
    assert_int_equal(grants_from_message(&spec, &again, &error), 0);
    assert_int_equal(make_spec(profile, &draft, &spec, &error), 0);
    assert_int_equal(grants_from_message(&spec, &grants, &error), 0);
    assert_int_equal(grants.count, 2);

    const Grant *forge = &grants.items[0], *own = &grants.items[1];
    assert_string_equal(forge->credential, "0.forge");
    assert_string_equal(own->credential, "1000.forge");
    assert_string_equal(startswith(message_text(&spec, FIELD_ENVIRONMENT), "OWN="), own->placeholder);
    assert_string_not_equal(forge->placeholder, own->placeholder);
    assert_string_not_equal(forge->placeholder, again.items[0].placeholder);
    assert_true(forge->lifetime == USEC_PER_HOUR && own->lifetime == UNLIMITED && own->is_callers && !own->mint);
    assert_true(strv_length(forge->mint) == 3 && streq(forge->mint[1], "a b"));
    assert_true(grant_has_header(forge, "x-key") && !grant_has_header(forge, "Authorization"));
    assert_true(grant_has_header(own, "authorization") && !grant_has_header(own, "Cookie"));

    assert_int_equal(decide(forge, "api.a.test:8443", true), REASON_ALLOWED);
    assert_int_equal(decide(forge, "api.a.test", false), REASON_SECRET);
    assert_int_equal(decide(forge, "x.api.a.test", true), REASON_SECRET);
    assert_int_equal(decide(forge, "x.c.test:444", true), REASON_SECRET);
    assert_int_equal(decide(own, "b.test:8443", true), REASON_ALLOWED);
}

static void a_bad_line_is_refused_and_never_quoted_if_it_may_be_a_value(void **state) {
    static const char *const cases[][2] = {
        {"Value=hunter2", "cordonctl secret set a"},
        {"Variable=A=hunter2", "a variable's name"},
        {"Header=Authorization: hunter2", "name alone"},
        {"Header=host", "cannot carry a secret"},
        {"Username=u:hunter2", "a user name"},
        {"Hosts=*", "every host"},
        {"Hosts=https://u:hunter2@a.test/", "not a URL"},
        {"Host=a.test", "nearest valid one is Hosts"},
        {"Mint=mint", "absolute path"},
        {"LifetimeSec=0", "LifetimeSec"},
        {"[Secret]", "[Secret forge]"},
        {"[Secret ../a]", "secret name"},
    };

    expect_bad_lines("Secret a", cases, ELEMENTSOF(cases));
}

static void a_grant_that_could_not_work_stops_the_start(void **state) {
    static const char *const cases[][3] = {
        {FORGE, "own:OWN:no.test", "may not reach: no rule"},
        {FORGE, "own:OWN:b.test:443", "may not reach"},
        {FORGE, "own:OWN:*.test", "may not reach"},
        {FORGE "[Network]\nDeny=x.a.test\n", "own:OWN:x.a.test", "Deny=x.a.test"},
        {FORGE, "own:TOKEN:x.a.test", "the same variable"},
        {FORGE "[Task]\nEnvironment=TOKEN=a\n", NULL, "cannot be set as well"},
        {FORGE "Hosts=\n", NULL, "has no Hosts="},
        {FORGE "Revoke=/bin/revoke\n", NULL, "has no Mint="},
        {"[Secret a]\nHosts=a.test\n", NULL, "has no Variable="},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(profile_freep) Profile *profile = profile_of(cases[i][0]);
        AUTO(draft_done) Draft draft = {0};
        Message spec;
        Error error;

        if (cases[i][1])
            expect_option(profile, "Secret", cases[i][1], NULL);
        assert_int_equal(make_spec(profile, &draft, &spec, &error), -EINVAL);
        assert_contains(error.message, cases[i][2]);
    }
}

static void only_a_task_with_something_to_inspect_pays_for_it(void **state) {
    static const char *const texts[] = {"[Network]\nAllow=a.test\nDeny=b.test\nPyPIIndex=https://a.test/\n", FORGE,
                                        "[Network]\nAsk=a.test\n", "[Network]\nDeny=* http://a.test/\n",
                                        "[Network]\nAllowNpm=a\n"};

    for (size_t i = 0; i < ELEMENTSOF(texts); i++) {
        AUTO(profile_freep) Profile *profile = profile_of(texts[i]);
        AUTO(draft_done) Draft draft = {0};
        Message spec;

        assert_int_equal(make_spec(profile, &draft, &spec, &(Error){0}), 0);
        assert_int_equal(egress_needs_inspection(&spec), i > 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grant_reaches_the_gate_with_a_placeholder_of_its_own),
        cmocka_unit_test(repeated_hosts_count_against_the_limit),
        cmocka_unit_test(a_bad_line_is_refused_and_never_quoted_if_it_may_be_a_value),
        cmocka_unit_test(a_grant_that_could_not_work_stops_the_start),
        cmocka_unit_test(only_a_task_with_something_to_inspect_pays_for_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
