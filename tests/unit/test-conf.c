#include "unit.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/conf.h"
#include "base/fd.h"
#include "base/strv.h"

static int describe(const ConfLine *line, void *userdata, Error *error) {
    if (line->key && streq(line->key, "Bad"))
        return error_set(error, ERROR_BAD_PROFILE, "refused");
    if (line->key)
        buffer_printf(userdata, "%u %s.%s=<%s> ", line->number, line->section, line->key, line->value);
    return 0;
}

static void assert_reads_as(const char *text, const char *expected) {
    AUTO(buffer_done) Buffer seen = {0};
    Error error;

    if (conf_parse("f", text, strlen(text), describe, &seen, &error) < 0)
        fail_msg("%s", error.message);
    assert_string_equal(buffer_data(&seen), expected);
}

static void assert_refused(const char *text, size_t size, const char *expected) {
    AUTO(buffer_done) Buffer seen = {0};
    Error error;

    assert_int_equal(conf_parse("f", text, size, describe, &seen, &error), -EINVAL);
    assert_contains(error.message, expected);
}

static void ordinary_variations_change_nothing(void **state) {
    static const char *const texts[] = {
        "[S]\n# c\nA=1 2\nB=\n",
        "[S]\r\n# c\r\nA=1 2\r\nB=\r\n",
        "[S]\r; c\rA=1 2\rB=",
        "\xef\xbb\xbf[S]\n\nA=1 2\nB=\n",
        "[S]\n# caf\xe9 \\\nA=1 2\nB=\n",
        "  [ S ]\t\n \t# c\n\tA \t=  1 2  \n B = \n\n\n",
    };

    for (size_t i = 0; i < ELEMENTSOF(texts); i++)
        assert_reads_as(texts[i], "3 S.A=<1 2> 4 S.B=<> ");
    assert_reads_as("", "");
}

static void a_value_keeps_its_equals_and_hash_signs(void **state) {
    assert_reads_as("[S]\nA=b=c # d\n[T]\nA=[x]", "2 S.A=<b=c # d> 4 T.A=<[x]> ");
}

static void a_backslash_continues_a_line_unless_it_is_escaped(void **state) {
    assert_reads_as("[S]\nA=1\\\r\n# c\n  2\\\n3\nB=4\\", "2 S.A=<1 2 3> 6 S.B=<4> ");
    assert_reads_as("[S]\nA=1\\\\\nB=2\\\\\\\n3", "2 S.A=<1\\\\> 3 S.B=<2\\\\ 3> ");
}

static void an_error_gives_file_line_and_cause(void **state) {
    assert_refused(BYTES("\nA=1"), "f:2: A= comes before any [Section]");
    assert_refused(BYTES("[S]\r\n\r\nwords\r\n"), "f:3: expected Key=value or [Section], not \"words\"");
    assert_refused(BYTES("[S] x"), "f:1: a section's line must end with \"]\"");
    assert_refused(BYTES("["), "f:1: a section's line must end with \"]\"");
    assert_refused(BYTES("[S]\nA=\xff"), "f:2: this line is not UTF-8");
    assert_refused(BYTES("[S]\nA=1\0 2"), "f:2: this line is not UTF-8");
    assert_refused(BYTES("[S]\nA\xc2\xa0=1"), "f:2: this line holds a no-break");
    assert_refused(BYTES("\xff\xfe[\0S\0]\0"), "f:1: the file is UTF-16");
    assert_refused(BYTES("[S]\n# c\nBad=\\\n1"), "f:3: refused");
}

static void a_file_is_read_up_to_its_limit(void **state) {
    AUTO(buffer_done) Buffer text = {0};
    Path path = path_in(state, "a.conf");
    Error error;

    assert_int_equal(conf_read(path.text, &text, &error), -ENOENT);
    assert_contains(error.message, "a.conf: No such file");

    assert_int_equal(file_create(AT_FDCWD, path.text, 0644, "", 0), 0);
    assert_int_equal(truncate(path.text, CONF_SIZE_MAX), 0);
    assert_int_equal(conf_read(path.text, &text, &error), 0);
    assert_int_equal(text.size, CONF_SIZE_MAX);

    assert_int_equal(truncate(path.text, CONF_SIZE_MAX + 1), 0);
    assert_int_equal(conf_read(path.text, &text, &error), -EINVAL);
    assert_contains(error.message, "a.conf is larger than 1M");
}

static void quotes_hold_words_together(void **state) {
    AUTO(strv_freep) char **words = NULL;
    AUTO(buffer_done) Buffer seen = {0};
    Error error;

    assert_int_equal(conf_split_quoted(" a  'b \"c' d=\"e f\"g \"\" h\\ i\\n ", &words, &error), 0);
    STRV_FOREACH (word, words)
        buffer_printf(&seen, "<%s>", *word);
    assert_string_equal(buffer_data(&seen), "<a><b \"c><d=e fg><><h i\n>");

    assert_int_equal(conf_split_quoted("a 'b", &words, &error), -EINVAL);
    assert_string_equal(error.message, "a ' quote is not closed");
}

static void a_value_has_a_bounded_number_of_words(void **state) {
    AUTO(strv_freep) char **all = NULL, **some = NULL;
    AUTO(buffer_done) Buffer value = {0};
    Error error;

    for (int i = 0; i <= CONF_WORDS_MAX; i++)
        buffer_append_string(&value, "a ");
    assert_int_equal(conf_split_quoted(buffer_data(&value) + 2, &all, &error), 0);
    assert_int_equal(conf_split_quoted(buffer_data(&value), &some, &error), -EINVAL);
    assert_contains(error.message, "more than 4096 words");
}

static void any_quoted_word_is_one_line_and_comes_back(void **state) {
    uint64_t seed = 4;

    for (int round = 0; round < 3000; round++) {
        AUTO(buffer_done) Buffer word = {0}, quoted = {0};
        AUTO(strv_freep) char **words = NULL;
        Error error;

        random_awkward_text(&seed, &word);
        conf_append_quoted(&quoted, buffer_data(&word));
        assert_null(strpbrk(buffer_data(&quoted), "\r\n"));
        assert_int_equal(conf_split_quoted(buffer_data(&quoted), &words, &error), 0);
        assert_int_equal(strv_length(words), 1);
        assert_true(strv_contains(words, buffer_data(&word)));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_variations_change_nothing),
        cmocka_unit_test(a_value_keeps_its_equals_and_hash_signs),
        cmocka_unit_test(a_backslash_continues_a_line_unless_it_is_escaped),
        cmocka_unit_test(an_error_gives_file_line_and_cause),
        test_in_directory(a_file_is_read_up_to_its_limit),
        cmocka_unit_test(quotes_hold_words_together),
        cmocka_unit_test(a_value_has_a_bounded_number_of_words),
        cmocka_unit_test(any_quoted_word_is_one_line_and_comes_back),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
