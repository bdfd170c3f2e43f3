#include "unit.h"

#include "base/quantity.h"

static void what_people_write_is_understood(void **state) {
    static const struct {
        Quantity quantity;
        const char *text;
        uint64_t value;
    } cases[] = {
        {QUANTITY_COUNT, " 010 ", 10},
        {QUANTITY_COUNT, "2.0", 2},
        {QUANTITY_COUNT, "Infinity", UNLIMITED},
        {QUANTITY_SIZE, "4096", 4096},
        {QUANTITY_SIZE, "512m", 536870912},
        {QUANTITY_SIZE, "1.5 GiB", 1610612736},
        {QUANTITY_SIZE, "0.999999T", 1099510528264},
        {QUANTITY_TIME, "90", 90000000},
        {QUANTITY_TIME, "0.25", 250000},
        {QUANTITY_TIME, "1h 30min", 5400000000},
        {QUANTITY_TIME, "1m5s20ms", 65020000},
        {QUANTITY_TIME, "2 weeks", 1209600000000},
        {QUANTITY_PERCENT, "150%", 150},
        {QUANTITY_BOOLEAN, "Yes", 1},
        {QUANTITY_BOOLEAN, " off\r", 0},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        uint64_t value = 7;
        Error error;

        if (quantity_parse(cases[i].quantity, cases[i].text, &value, &error) < 0)
            fail_msg("%s", error.message);
        assert_int_equal(value, cases[i].value);
    }
}

static void anything_else_is_quoted_with_the_right_form(void **state) {
    static const struct {
        Quantity quantity;
        const char *text, *cause;
    } cases[] = {
        {QUANTITY_COUNT, "", "a whole number"},
        {QUANTITY_COUNT, "-1", "a whole number"},
        {QUANTITY_COUNT, "1.5", "a whole number"},
        {QUANTITY_COUNT, "1.0000001", "a whole number"},
        {QUANTITY_COUNT, "0x10", "a whole number"},
        {QUANTITY_COUNT, "18446744073709551615", "too large"},
        {QUANTITY_COUNT, "18446744073709551616", "too large"},
        {QUANTITY_SIZE, "1,5G", "such as 512M"},
        {QUANTITY_SIZE, "1G 1M", "such as 512M"},
        {QUANTITY_SIZE, "2GB", "such as 512M"},
        {QUANTITY_SIZE, "G", "such as 512M"},
        {QUANTITY_SIZE, "16777216T", "too large"},
        {QUANTITY_TIME, "1 000", "such as 90s"},
        {QUANTITY_TIME, "1M", "such as 90s"},
        {QUANTITY_TIME, "infinity 1s", "such as 90s"},
        {QUANTITY_TIME, "30000000w 30000000w", "too large"},
        {QUANTITY_PERCENT, "50", "such as 50%"},
        {QUANTITY_BOOLEAN, "", "yes or no"},
        {QUANTITY_BOOLEAN, "yes no", "yes or no"},
        {QUANTITY_BOOLEAN, "infinity", "yes or no"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        uint64_t value = 7;
        Error error;

        if (quantity_parse(cases[i].quantity, cases[i].text, &value, &error) != -EINVAL)
            fail_msg("\"%s\" was accepted", cases[i].text);
        assert_contains(error.message, cases[i].text);
        assert_contains(error.message, cases[i].cause);
        assert_int_equal(value, 7);
    }
}

static void a_range_includes_its_ends(void **state) {
    uint64_t value;
    Error error;

    assert_int_equal(quantity_parse_within(QUANTITY_SIZE, "1K", KIB, MIB, &value, &error), 0);
    assert_int_equal(quantity_parse_within(QUANTITY_SIZE, "1M", KIB, MIB, &value, &error), 0);
    assert_int_equal(quantity_parse_within(QUANTITY_SIZE, "1023", KIB, MIB, &value, &error), -EINVAL);
    assert_string_equal(error.message, "\"1023\" is below the minimum, 1K");
    assert_int_equal(quantity_parse_within(QUANTITY_SIZE, "infinity", KIB, MIB, &value, &error), -EINVAL);
    assert_string_equal(error.message, "\"infinity\" is above the maximum, 1M");
}

static void values_are_shown_in_the_largest_unit(void **state) {
    assert_string_equal(quantity_format(QUANTITY_SIZE, 1536 * MIB).text, "1536M");
    assert_string_equal(quantity_format(QUANTITY_TIME, 0).text, "0s");
    assert_string_equal(quantity_format(QUANTITY_TIME, 900 * USEC_PER_SEC).text, "15min");
    assert_string_equal(quantity_format(QUANTITY_PERCENT, 200).text, "200%");
    assert_string_equal(quantity_format_rounded(QUANTITY_SIZE, 1536 * MIB).text, "1.5G");
    assert_string_equal(quantity_format_rounded(QUANTITY_SIZE, 0).text, "0B");
    assert_string_equal(quantity_format_rounded(QUANTITY_TIME, 123456).text, "123ms");
    assert_string_equal(quantity_format_rounded(QUANTITY_COUNT, 123456).text, "123456");
}

static void any_value_is_read_back_exactly(void **state) {
    static const uint64_t factors[] = {0, 1, KIB, GIB, USEC_PER_MSEC, USEC_PER_MINUTE, USEC_PER_DAY, UINT32_MAX};
    uint64_t seed = 5;

    for (int round = 0; round < 20000; round++) {
        Quantity quantity = random_below(&seed, QUANTITY_BOOLEAN);
        uint64_t value = random_below(&seed, 100000000), back;
        Error error;

        value *= factors[random_below(&seed, ELEMENTSOF(factors))];
        assert_int_equal(quantity_parse(quantity, quantity_format(quantity, value).text, &back, &error), 0);
        assert_int_equal(back, value);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_people_write_is_understood),
        cmocka_unit_test(anything_else_is_quoted_with_the_right_form),
        cmocka_unit_test(a_range_includes_its_ends),
        cmocka_unit_test(values_are_shown_in_the_largest_unit),
        cmocka_unit_test(any_value_is_read_back_exactly),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
