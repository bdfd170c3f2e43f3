#include "unit.h"

#include "base/strv.h"
#include "policy/name.h"
#include "wire/protocol.h"

/* The prefix, and then "x" up to the length. Good until the next call. */
static const char *padded(const char *prefix, size_t length) {
    static char text[256 * KIB];

    memset(text, 'x', length);
    text[length] = 0;
    for (size_t i = 0; prefix[i]; i++)
        text[i] = prefix[i];
    return text;
}

static void an_id_is_twelve_lower_case_letters_and_digits(void **state) {
    assert_true(task_id_is_valid("abcxyz012789"));
    assert_false(task_id_is_valid("abcxyz01278"));
    assert_false(task_id_is_valid("abcxyz012789/"));
    assert_false(task_id_is_valid("Abcxyz012789"));
    assert_false(task_id_is_valid("../xyz012789"));
}

static void a_name_is_safe_in_a_path_a_unit_and_a_command_line(void **state) {
    static const char *const bad[] = {"", ".", "..", "-f", "_a", "a/b", "a b", "a\n", "%h", "a$b", "a:b", "a\\b", "é"};
    Error error;

    assert_int_equal(name_check("name", "0Build_v1.2-x", &error), 0);
    assert_int_equal(name_check("name", padded("", NAME_LENGTH_MAX), &error), 0);
    assert_int_equal(name_check("name", padded("", NAME_LENGTH_MAX + 1), &error), -EINVAL);
    for (size_t i = 0; i < ELEMENTSOF(bad); i++) {
        assert_int_equal(name_check("task name", bad[i], &error), -EINVAL);
        assert_contains(error.message, bad[i]);
        assert_contains(error.message, "not a valid task name");
    }
}

static void a_label_has_a_name_for_its_key_and_a_short_value(void **state) {
    Error error;

    assert_int_equal(label_check("k=", &error), 0);
    assert_int_equal(label_check(padded("k=%$ =\n", 2 + LABEL_VALUE_MAX), &error), 0);
    assert_int_equal(label_check(padded("k=", 3 + LABEL_VALUE_MAX), &error), -EINVAL);
    assert_contains(error.message, "\"k\" is longer than 255");
    assert_int_equal(label_check("key", &error), -EINVAL);
    assert_contains(error.message, "KEY=VALUE");
    assert_int_equal(label_check("=v", &error), -EINVAL);
    assert_contains(error.message, "label key");
}

static void a_bad_variable_is_named_without_its_value(void **state) {
    Error error;

    assert_int_equal(variable_check("_a.B-1=\n%$", &error), 0);
    assert_int_equal(variable_check("NOVALUE", &error), -EINVAL);
    assert_int_equal(variable_check("=hunter2", &error), -EINVAL);
    assert_int_equal(variable_check("MY KEY=hunter2", &error), -EINVAL);
    assert_contains(error.message, "\"MY KEY\"");
    assert_null(strstr(error.message, "hunter2"));

    assert_int_equal(variable_check(padded("BIG=", ARGUMENT_SIZE_MAX), &error), 0);
    assert_int_equal(variable_check(padded("BIG=", ARGUMENT_SIZE_MAX + 1), &error), -EINVAL);
    assert_contains(error.message, "BIG is longer");
}

static void an_environment_is_bounded_in_count_and_size(void **state) {
    AUTO(strv_freep) char **many = NULL, **large = NULL;
    char name[32];
    Error error;

    for (int i = 0; i <= ENVIRONMENT_COUNT_MAX; i++) {
        assert_int_equal(environment_assign(&many, "V0=again", &error), 0);
        snprintf(name, sizeof(name), "V%d=", i);
        assert_int_equal(environment_assign(&many, name, &error), i < ENVIRONMENT_COUNT_MAX ? 0 : -EINVAL);
    }
    for (int i = 0; i <= 4; i++) {
        snprintf(name, sizeof(name), "V%d=", i);
        assert_int_equal(environment_assign(&large, padded(name, ARGUMENT_SIZE_MAX), &error), i < 4 ? 0 : -EINVAL);
    }
    assert_contains(error.message, "512K");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_id_is_twelve_lower_case_letters_and_digits),
        cmocka_unit_test(a_name_is_safe_in_a_path_a_unit_and_a_command_line),
        cmocka_unit_test(a_label_has_a_name_for_its_key_and_a_short_value),
        cmocka_unit_test(a_bad_variable_is_named_without_its_value),
        cmocka_unit_test(an_environment_is_bounded_in_count_and_size),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
