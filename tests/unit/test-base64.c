#include "unit.h"

#include <errno.h>

#include "base/base64.h"

static void the_vectors_of_rfc_4648_hold(void **state) {
    static const char *const encoded[] = {"", "Zg==", "Zm8=", "Zm9v", "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};

    for (size_t size = 0; size < ELEMENTSOF(encoded); size++) {
        AUTO(buffer_done) Buffer text = {0}, data = {0};

        base64_encode(&text, "foobar", size);
        assert_string_equal(buffer_data(&text), encoded[size]);
        assert_int_equal(base64_decode(&data, encoded[size], strlen(encoded[size])), 0);
        assert_buffer(&data, "foobar", size);
    }
}

static void line_breaks_and_missing_padding_are_fine(void **state) {
    AUTO(buffer_done) Buffer data = {0};

    assert_int_equal(base64_decode(&data, BYTES("/w\r\nB4\n+/8\n")), 0);
    assert_buffer(&data, BYTES("\xff\0x\xfb\xff"));
}

static void bad_text_is_refused_and_appends_nothing(void **state) {
    static const char *const bad[] = {
        "Z", "Zm9vY", "Zg=", "Zg===", "Zm9v=", "=", "Zg==Zg==", "Zm 9v", "Zm9-", "Zm9\xff"};

    for (size_t i = 0; i < ELEMENTSOF(bad); i++) {
        AUTO(buffer_done) Buffer data = {0};

        buffer_append_string(&data, "kept");
        assert_int_equal(base64_decode(&data, bad[i], strlen(bad[i])), -EINVAL);
        assert_buffer(&data, BYTES("kept"));
    }
}

static void any_bytes_come_back(void **state) {
    uint64_t seed = 1;

    for (size_t size = 0; size < 500; size++) {
        AUTO(buffer_done) Buffer data = {0}, text = {0}, back = {0};

        random_bytes(&seed, &data, size);
        base64_encode(&text, buffer_data(&data), size);
        assert_int_equal(base64_decode(&back, buffer_data(&text), text.size), 0);
        assert_buffer(&back, buffer_data(&data), size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_vectors_of_rfc_4648_hold),
        cmocka_unit_test(line_breaks_and_missing_padding_are_fine),
        cmocka_unit_test(bad_text_is_refused_and_appends_nothing),
        cmocka_unit_test(any_bytes_come_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
