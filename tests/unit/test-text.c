#include "unit.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

static void only_what_the_bus_carries_is_valid(void **state) {
    static const char *const good[] = {"", "a\n\x1b", "\xc2\x80", "\xed\x9f\xbf", "\xef\xbf\xbd", "\xf4\x8f\xbf\xbd"};
    static const char *const bad[] = {
        "\x80",         "\xc0\xaf",     "\xe0\x9f\xbf", "\xf0\x8f\xbf\xbf", "\xed\xa0\x80", "\xf4\x90\x80\x80",
        "\xef\xbf\xbe", "\xef\xb7\x90", "\xe2\x82",     "\xf0\x9f\xbf\xbf", "\xc3(",        "\xff",
    };

    for (size_t i = 0; i < ELEMENTSOF(good); i++)
        assert_true(text_is_valid(good[i], strlen(good[i])));
    for (size_t i = 0; i < ELEMENTSOF(bad); i++)
        assert_false(text_is_valid(bad[i], strlen(bad[i])));
    assert_false(text_is_valid(BYTES("a\0b")));
}

static void invalid_bytes_are_replaced_and_flagged(void **state) {
    AUTO(buffer_done) Buffer text = {0};

    assert_false(text_append_valid(&text, BYTES("é")));
    assert_true(text_append_valid(&text, BYTES("\xff\0x")));
    assert_string_equal(buffer_data(&text), "é\xef\xbf\xbd\xef\xbf\xbdx");
}

static void text_cut_anywhere_holds_back_just_the_unfinished_character(void **state) {
    static const char text[] = "aé日\xf0\x9f\x99\x82";
    static const size_t tails[] = {0, 0, 1, 0, 1, 2, 0, 1, 2, 3, 0};

    for (size_t cut = 0; cut < sizeof(text); cut++)
        assert_int_equal(text_incomplete_tail(text, cut), tails[cut]);
    assert_int_equal(text_incomplete_tail(BYTES("\x80\x80\x80\x80")), 0);
    assert_int_equal(text_incomplete_tail(BYTES("\xff")), 0);
}

static void escaping_shows_what_would_drive_a_terminal(void **state) {
    AUTO(buffer_done) Buffer text = {0};

    /* NOLINTNEXTLINE(misc-misleading-bidirectional) */
    text_append_escaped(&text, BYTES("é\\ \n\t\r\0\x1b[2J\x7f\xc2\x9b\xe2\x80\xae\xff"));
    assert_string_equal(buffer_data(&text), "é\\ \\n\\t\\r\\x00\\x1b[2J\\x7f\\xc2\\x9b\\xe2\\x80\\xae\\xff");
}

static void escaped_text_is_valid_and_a_fixed_point(void **state) {
    uint64_t seed = 6;

    for (int round = 0; round < 5000; round++) {
        AUTO(buffer_done) Buffer data = {0}, once = {0}, twice = {0};

        random_awkward_text(&seed, &data);
        random_bytes(&seed, &data, random_below(&seed, 6));
        text_append_escaped(&once, buffer_data(&data), data.size);
        assert_true(text_is_valid(buffer_data(&once), once.size));
        for (size_t i = 0; i < once.size; i++)
            assert_true((unsigned char) buffer_data(&once)[i] >= ' ');
        text_append_escaped(&twice, buffer_data(&once), once.size);
        assert_buffer(&twice, buffer_data(&once), once.size);
    }
}

static void bash_reads_any_quoted_word_back(void **state) {
    AUTO(buffer_done) Buffer script = {0}, expected = {0}, output = {0};
    uint64_t seed = 7;
    int ends[2], status;

    buffer_append_string(&script, "printf '%s\\0'");
    for (int round = 0; round < 2000; round++) {
        AUTO(buffer_done) Buffer word = {0};

        random_awkward_text(&seed, &word);
        buffer_append(&expected, buffer_data(&word), word.size + 1);
        buffer_append_string(&script, " ");
        text_append_quoted(&script, buffer_data(&word));
    }
    AUTO_FREE char *escaped = text_escaped(buffer_data(&script));
    assert_string_equal(escaped, buffer_data(&script));

    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        execlp("bash", "bash", "-c", buffer_data(&script), NULL);
        _exit(127);
    }
    close(ends[1]);
    assert_int_equal(fd_read_all(ends[0], &output, MIB), 0);
    close(ends[0]);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    assert_buffer(&output, buffer_data(&expected), expected.size);
}

static const char *nearest(const char *wrong) {
    static const char *const keys[] = {"Image", "MemoryMax", "TasksMax", "ScratchSize", "RuntimeMaxSec"};
    Spelling spelling = {.wrong = wrong};

    for (size_t i = 0; i < ELEMENTSOF(keys); i++)
        spelling_offer(&spelling, keys[i]);
    return spelling.nearest;
}

static void the_nearest_spelling_is_the_one_that_was_meant(void **state) {
    char long_word[500] = "";

    assert_string_equal(nearest("MemroyMax"), "MemoryMax");
    assert_string_equal(nearest("TASKSMAX"), "TasksMax");
    assert_string_equal(nearest("scratch"), "ScratchSize");
    assert_string_equal(nearest("RuntimeMax"), "RuntimeMaxSec");
    memset(long_word, 'x', sizeof(long_word) - 1);
    assert_non_null(nearest(long_word));
    assert_non_null(nearest(""));
}

static void an_error_says_what_failed_and_why(void **state) {
    Error error;

    assert_int_equal(error_errno(&error, ENOENT, "cannot open %s", "f"), -ENOENT);
    error_prefix(&error, "step %d", 2);
    assert_string_equal(error.message, "step 2: cannot open f: No such file or directory");
    assert_int_equal(error_errno(&error, 0, "no errno"), -EIO);

    for (ErrorKind kind = 0; kind <= ERROR_KIND_COUNT; kind++)
        assert_non_null(startswith(error_bus_name(kind), "io.cordon1.Error."));
}

static void an_error_stays_valid_text_wherever_it_is_cut(void **state) {
    AUTO(buffer_done) Buffer name = {0};
    Error error;

    error_format(&error, ERROR_FAILED, "<%.3s> <%s>", "éé", "\xff");
    assert_string_equal(error.message, "<é?> <?>");

    for (int i = 0; i < 1000; i++)
        buffer_append_string(&name, "é");
    error_format(&error, ERROR_FAILED, "%s", buffer_data(&name));
    assert_true(text_is_valid(error.message, strlen(error.message)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_the_bus_carries_is_valid),
        cmocka_unit_test(invalid_bytes_are_replaced_and_flagged),
        cmocka_unit_test(text_cut_anywhere_holds_back_just_the_unfinished_character),
        cmocka_unit_test(escaping_shows_what_would_drive_a_terminal),
        cmocka_unit_test(escaped_text_is_valid_and_a_fixed_point),
        cmocka_unit_test(bash_reads_any_quoted_word_back),
        cmocka_unit_test(the_nearest_spelling_is_the_one_that_was_meant),
        cmocka_unit_test(an_error_says_what_failed_and_why),
        cmocka_unit_test(an_error_stays_valid_text_wherever_it_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
