/* What the tiers need of a host, and what they add to a task's limits. */

#include "unit.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "policy/tier.h"

static void set(void **state, const char *setting, const char *value) {
    Path path = path_in(state, setting);

    (void) remove(path.text);
    assert_int_equal(file_make_parents(AT_FDCWD, path.text, 0755), 0);
    assert_int_equal(file_create(AT_FDCWD, path.text, 0644, value, strlen(value)), 0);
}

static void a_setting_that_rules_runsc_out_is_named(void **state) {
    static const char *const settings[][3] = {{"user/max_user_namespaces", "0\n", "3000\n"},
                                              {"kernel/unprivileged_userns_clone", "0\n", "1\n"},
                                              {"kernel/yama/ptrace_scope", "3\n", "0\n"}};
    Error error;

    assert_int_equal(tier_check_settings(TIER_GVISOR, *state, &error), 0);
    for (size_t i = 0; i < ELEMENTSOF(settings); i++) {
        set(state, settings[i][0], settings[i][1]);
        assert_true(tier_check_settings(TIER_GVISOR, *state, &error) < 0);
        assert_contains(error.message, settings[i][0]);
        assert_int_equal(tier_check_settings(TIER_NATIVE, *state, &error), 0);

        set(state, settings[i][0], settings[i][2]);
        assert_int_equal(tier_check_settings(TIER_GVISOR, *state, &error), 0);
    }
}

static uint64_t threads_on_host(Tier tier, uint64_t processes) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);
    Limits limits = limits_default();
    Message spec;

    limits.of[LIMIT_PROCESSES] = processes;
    draft_text(&draft, FIELD_ISOLATION, tier_name(tier));
    limits_to_draft(&limits, &draft);
    assert_int_equal(draft_seal(&draft, 0), 0);
    assert_true(message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &spec) > 0);
    return tier_host_limits(&spec).of[LIMIT_PROCESSES];
}

static void a_runtime_gets_more_threads_but_no_more_than_the_kernel_can_count(void **state) {
    assert_int_equal(threads_on_host(TIER_NATIVE, 256), 256);
    assert_int_equal(threads_on_host(TIER_GVISOR, 256), 256 + 64 * 256 + 128);
    assert_in_range(threads_on_host(TIER_GVISOR, 100000), 100000, 4 * 1024 * 1024);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_directory(a_setting_that_rules_runsc_out_is_named),
        cmocka_unit_test(a_runtime_gets_more_threads_but_no_more_than_the_kernel_can_count),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
