#include "profiles.h"

#include <fcntl.h>

#include "base/allowance.h"
#include "base/fd.h"
#include "base/strv.h"
#include "daemon/block-store.h"
#include "daemon/refusal.h"
#include "policy/access.h"

#define FORGE "[Secret forge]\nVariable=T\nHosts=api.a.test *.b.test 192.0.2.0/24\n"

static void a_profile_is_for_its_users_and_groups(void **state) {
    static const struct {
        const char *text;
        bool allowed;
    } cases[] = {
        {"", true},
        {"[Task]\nUsers=bob ann\n", true},
        {"[Task]\nUsers=1000\n", true},
        {"[Task]\nUsers=Ann anna 100 staff\nGroups=ann\n", false},
        {"[Task]\nUsers=bob\nGroups=\"domain users\"\n", true},
        {"[Task]\nGroups=50\n", true},
        {"[Task]\nUsers=ann\nUsers=\nUsers=bob\n", false},
        {FORGE, false},
        {FORGE "[Task]\nGroups=staff\n", true},
    };
    char *const groups[] = {(char *) "50", (char *) "staff", (char *) "domain users", NULL};

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(profile_freep) Profile *profile = profile_of(cases[i].text);
        Error error = {ERROR_ACCESS_DENIED};

        if ((access_decide(profile, 1000, "ann", groups, &error) >= 0) != cases[i].allowed)
            fail_msg("%s", cases[i].text);
        assert_int_equal(error.kind, ERROR_ACCESS_DENIED);
    }

    static const char *const bad[][2] = {{"Users=ann,bob", "spaces"},
                                         {"Groups=@staff", "not the name"},
                                         {"Users=*", "not the name"},
                                         {"Agent=a b", "agent name"}};
    expect_bad_lines("Task", bad, ELEMENTSOF(bad));
}

static void a_profile_can_fix_the_agent(void **state) {
    AUTO(profile_freep)
    Profile *fixed = profile_of("[Task]\nAgent=ci\n"), *open = profile_of("[Task]\nAgent=ci\nAgent=\n");
    const char *agent;
    Error error;

    assert_int_equal(access_choose_agent(fixed, NULL, &agent, &error), 0);
    assert_string_equal(agent, "ci");
    assert_int_equal(access_choose_agent(fixed, "ci", &agent, &error), 0);
    assert_true(access_choose_agent(fixed, "other", &agent, &error) < 0);
    assert_int_equal(access_choose_agent(open, "other", &agent, &error), 0);
    assert_string_equal(agent, "other");
}

static void a_user_cannot_open_a_host_for_a_profiles_secret(void **state) {
    static const char *const reaching[] = {
        "mine.b.test", "*.b.test", "*", "*.test", "api.a.test:8443", "192.0.2.7:80", "GET https://mine.b.test/x"};
    static const char *const harmless[] = {"api.a.test", "other.test", "b.test", "named.b.test",
                                           "POST https://api.a.test/x"};
    const char *text =
        FORGE "[Network]\nAllow=api.a.test\n[Ceiling]\nAllow=*:* *.b.test named.b.test\nAllow=192.0.2.0/24:*\n";
    AUTO(profile_freep) Profile *users = profile_of(text), *administrators = profile_of(text);

    users->is_for_user = true;
    for (size_t i = 0; i < ELEMENTSOF(reaching); i++) {
        expect_option(users, "Allow", reaching[i], "the secret forge");
        expect_option(administrators, "Allow", reaching[i], NULL);
    }
    for (size_t i = 0; i < ELEMENTSOF(harmless); i++)
        expect_option(users, "Allow", harmless[i], NULL);
    expect_option(users, "Secret", "forge:MINE:own.test", NULL);
    expect_option(users, "Allow", "own.test", NULL);
    assert_false(strv_contains(users->grants.items[0].hosts, "own.test"));
}

static void past_the_ceiling_only_what_is_an_option_can_be_set(void **state) {
    AUTO(profile_freep) Profile *profile = profile_of("");

    expect_option(profile, "MemoryMax", "1T", "ceiling");
    expect_option(profile, "Allow", "a.test", "ceiling");
    profile->is_past_ceiling = true;
    expect_option(profile, "MemoryMax", "1T", NULL);
    expect_option(profile, "Allow", "a.test", NULL);
    expect_option(profile, "HoldSec", "1s", "only a profile");
    expect_option(profile, "AllowPrivate", "10.0.0.0/8", "only a profile");
    expect_option(profile, "SystemCallAllow", "bpf", "only a profile");
}

static void an_allowance_gives_its_burst_and_then_its_rate(void **state) {
    Allowance allowance = {0};
    unsigned taken = 0;

    for (uint64_t now = USEC_PER_DAY; now <= USEC_PER_DAY + 2 * USEC_PER_SEC; now += 100)
        taken += allowance_take_at(&allowance, 1, 40, 10, now);
    assert_int_equal(taken, 40 + 2 * 10);

    assert_true(allowance_take_at(&allowance, 1000, 40, 10, 2 * USEC_PER_DAY));
    assert_false(allowance_take_at(&allowance, 1, 40, 10, 2 * USEC_PER_DAY));
}

typedef struct Tally {
    uint64_t records, count;
} Tally;

static void tally(Record *record, void *userdata) {
    const char *fields = buffer_data(&record->fields);
    Tally *sum = userdata;

    sum->records++;
    sum->count += strtoull(strstr(fields, "\nCORDON_COUNT=") + strlen("\nCORDON_COUNT="), NULL, 10);
    assert_contains(fields, "\nCORDON_VERDICT=deny\n");
    assert_false(strstr(fields, "\nCORDON_TARGET=") && strstr(fields, "\nCORDON_OWNER"));
    record_done(record);
}

static void every_refusal_is_counted_in_a_bounded_number_of_records(void **state) {
    uint64_t seed = 6;

    for (size_t users = 1; users <= 1000; users *= 10)
        for (size_t kinds = 1; kinds <= 1000; kinds *= 10) {
            Tally sum = {0};
            Refusals refusals = {tally, &sum};

            for (int i = 0; i < 3000; i++) {
                Refusal refusal = {random_below(&seed, users), "ann", "Exec"};
                uint32_t kind = random_below(&seed, kinds);

                refusal.target[0] = kind % 2 ? 't' : 0;
                error_format(&refusal.error, ERROR_ACCESS_DENIED, "%u\nCORDON_COUNT=9", kind);
                refusals_add(&refusals, &refusal);
                assert_true(sum.records > 0);
            }
            refusals_flush(&refusals);
            assert_int_equal(sum.count, 3000);
            assert_true(sum.records <=
                        MIN(users * (2 * MIN(kinds, REFUSAL_KINDS_PER_USER) + 1), 3 * (size_t) REFUSAL_KINDS + 1));
        }
}

static void a_block_reads_back_and_holds_whatever_is_in_its_file(void **state) {
    const Block written = {"owner.1000", "ann", "root", 1234, "said \"no\" \\n # ; \\"};
    AUTO(strv_freep) char **keys = NULL;
    Error error;
    Block block;

    assert_int_equal(block_read(*state, written.key, &block, &error), 0);
    assert_int_equal(block_write(*state, &written, &error), 0);
    assert_int_equal(block_read(*state, written.key, &block, &error), 1);
    assert_memory_equal(&block, &written, sizeof(Block));

    assert_int_equal(file_create(AT_FDCWD, path_in(state, "agent.a.b").text, 0600, BYTES("\xff\0[")), 0);
    assert_int_equal(file_create(AT_FDCWD, path_in(state, ".new").text, 0600, BYTES("")), 0);
    assert_int_equal(block_read(*state, "agent.a.b", &block, &error), 1);
    assert_string_equal(block.name, "a.b");
    assert_int_equal(block_keys(*state, &keys, &error), 0);
    assert_int_equal(strv_length(keys), 2);

    assert_int_equal(block_erase(*state, written.key, &error), 1);
    assert_int_equal(block_erase(*state, written.key, &error), 0);
    /* A store that is not there is not an empty one. */
    assert_true(block_read(path_in(state, "missing").text, written.key, &block, &error) < 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_profile_is_for_its_users_and_groups),
        cmocka_unit_test(a_profile_can_fix_the_agent),
        cmocka_unit_test(a_user_cannot_open_a_host_for_a_profiles_secret),
        cmocka_unit_test(past_the_ceiling_only_what_is_an_option_can_be_set),
        cmocka_unit_test(an_allowance_gives_its_burst_and_then_its_rate),
        cmocka_unit_test(every_refusal_is_counted_in_a_bounded_number_of_records),
        test_in_directory(a_block_reads_back_and_holds_whatever_is_in_its_file),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
