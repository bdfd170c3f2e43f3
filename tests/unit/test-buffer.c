#include "unit.h"

#include "base/strv.h"

static void a_zeroed_buffer_is_an_empty_string(void **state) {
    Buffer buffer = {0};

    buffer_consume(&buffer, 5);
    buffer_truncate(&buffer, 0);
    buffer_append(&buffer, NULL, 0);
    assert_buffer(&buffer, BYTES(""));

    AUTO_FREE char *string = buffer_steal(&buffer);
    assert_string_equal(string, "");
}

static void it_behaves_as_a_plain_array_does(void **state) {
    static char model[64 * KIB];
    AUTO(buffer_done) Buffer buffer = {0};
    uint64_t seed = 2;
    size_t size = 0;

    for (int step = 0; step < 20000; step++) {
        AUTO(buffer_done) Buffer piece = {0};
        size_t amount = random_below(&seed, 300);

        switch (size + amount > sizeof(model) ? 0 : random_below(&seed, 5)) {
        case 0:
            buffer_consume(&buffer, amount);
            amount = MIN(amount, size);
            size -= amount;
            memmove(model, model + amount, size);
            break;
        case 1:
            size -= MIN(amount, size);
            buffer_truncate(&buffer, size);
            break;
        case 2:
            assert_non_null(buffer_reserve(&buffer, amount));
            break;
        default:
            random_bytes(&seed, &piece, amount);
            buffer_append(&buffer, buffer_data(&piece), amount);
            memcpy(model + size, buffer_data(&piece), amount);
            size += amount;
        }
        assert_buffer(&buffer, model, size);
    }
}

static void a_failure_sticks(void **state) {
    Buffer buffer = {0};

    buffer_printf(&buffer, "%d%s", 4, "2");
    assert_null(buffer_reserve(&buffer, SIZE_MAX));
    buffer_append_string(&buffer, "more");
    assert_true(buffer.failed);
    assert_string_equal(buffer_data(&buffer), "42");
    assert_null(buffer_steal(&buffer));
}

static void a_queue_holds_memory_in_proportion_to_its_contents(void **state) {
    AUTO(buffer_done) Buffer buffer = {0};
    uint64_t seed = 3;

    random_bytes(&seed, &buffer, 1000);
    for (int step = 0; step < 10000; step++) {
        random_bytes(&seed, &buffer, 100);
        buffer_consume(&buffer, 100);
    }
    assert_in_range(buffer.allocated, 1000, 4000);

    random_bytes(&seed, &buffer, 2 * MIB);
    buffer_consume(&buffer, buffer.size);
    assert_int_equal(buffer.allocated, 0);
}

static void a_list_splits_words_and_replaces_assignments(void **state) {
    AUTO(strv_freep) char **list = NULL;

    assert_int_equal(strv_length(list), 0);
    assert_int_equal(strv_append_words(&list, " AB=1\tA=2 \r\n"), 0);
    assert_int_equal(strv_assign(&list, "A=x=y"), 0);
    assert_int_equal(strv_assign(&list, "ABC="), 0);
    assert_int_equal(strv_length(list), 3);
    assert_true(strv_contains(list, "AB=1") && strv_contains(list, "A=x=y") && strv_contains(list, "ABC="));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_zeroed_buffer_is_an_empty_string),
        cmocka_unit_test(it_behaves_as_a_plain_array_does),
        cmocka_unit_test(a_failure_sticks),
        cmocka_unit_test(a_queue_holds_memory_in_proportion_to_its_contents),
        cmocka_unit_test(a_list_splits_words_and_replaces_assignments),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
