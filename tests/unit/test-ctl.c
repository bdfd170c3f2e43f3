#include "archives.h"

#include <fcntl.h>
#include <time.h>

#include "base/fd.h"
#include "base/strv.h"
#include "client/arguments.h"
#include "client/extract.h"
#include "wire/protocol.h"

#define WORDS(...) ((char *const *) (const char *const[]){__VA_ARGS__, NULL})

static Error error;

static void assert_json(const json_t *value, const char *expected) {
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);

    assert_string_equal(text, expected);
}

static void task_options_become_those_of_the_bus(void **state) {
    AUTO(arguments_done) Arguments arguments = {0};

    assert_int_equal(
        arguments_parse(&arguments,
                        WORDS("--memory", "1G", "--cpus=.29", "--option", "MemoryMax=2G", "--option=Environment=A=1",
                              "--env", "B=", "--option=Deny=a", "--option=Deny=b", "--option=Name=x", "--name=y"),
                        OPTIONS_TASK, -1, &error),
        0);
    assert_json(arguments.task_options, "{\"MemoryMax\":\"2G\",\"CPUQuota\":\"29%\",\"Environment\":[\"A=1\",\"B=\"],"
                                        "\"Deny\":[\"a\",\"b\"],\"Name\":\"y\"}");
}

static void options_end_where_the_command_begins(void **state) {
    AUTO(arguments_done) Arguments arguments = {0};

    assert_int_equal(arguments_parse(&arguments, WORDS("-t", "task", "--timeout=5", "ls", "--help", "--"),
                                     OPTIONS_COMMAND | OPTIONS_EXEC, 1, &error),
                     0);
    assert_true(arguments.terminal && !arguments.help);
    assert_int_equal(strv_length(arguments.operands), 4);
    assert_json(arguments.command_options, "{\"TimeoutSec\":\"5\"}");
}

static void a_bad_option_is_named(void **state) {
    static const char *const cases[][2] = {
        {"--mem=1G", "nearest is --memory"},
        {"-memory", "nearest is --memory"},
        {"--follow", "unknown option"},
        {"--memory", "needs a value"},
        {"--tty=yes", "takes no value"},
        {"--memory=1", "minimum"},
        {"--cpus=nan", "\"nan\""},
        {"--cpus=1e2", "\"1e2\""},
        {"--cpus=", "--cpus"},
        {"--label=a", "KEY=VALUE"},
        {"--label=a=\xff", "UTF-8"},
        {"--env=A", "NAME=VALUE"},
        {"--option==1", "KEY=VALUE"},
        {"--option=BindToCaller=no", "verb"},
        {"--copy-in=", "empty"},
    };

    for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
        AUTO(arguments_done) Arguments arguments = {0};

        assert_true(arguments_parse(&arguments, WORDS(cases[i][0]), OPTIONS_TASK | OPTIONS_COMMAND, 0, &error) < 0);
        assert_contains(error.message, cases[i][1]);
    }
}

static void a_refused_variable_keeps_its_value_to_itself(void **state) {
    AUTO(arguments_done) Arguments arguments = {0};

    assert_true(arguments_parse(&arguments, WORDS("--env", "TOKEN=hunter\xff"), OPTIONS_TASK, 0, &error) < 0);
    assert_contains(error.message, "TOKEN");
    assert_null(strstr(error.message, "hunter"));
}

static void an_argument_may_be_as_long_as_the_kernel_allows(void **state) {
    static char word[ARGUMENT_SIZE_MAX + 2];

    memset(word, 'x', ARGUMENT_SIZE_MAX);
    assert_int_equal(argument_check_command(WORDS("echo", word), &error), 0);
    word[ARGUMENT_SIZE_MAX] = 'x';
    assert_true(argument_check_command(WORDS("echo", word), &error) < 0);
    assert_contains(error.message, "argument 1 is longer");
}

static void times_are_read_as_journalctl_reads_them(void **state) {
    /* 2025-03-01 12:00:00, an hour east of UTC. */
    const int64_t now = 1740826800;
    static const struct {
        const char *text;
        int64_t ago;
    } cases[] = {
        {"now", 0},
        {"10min", 600},
        {"-1h", 3600},
        {"1h 1s ago", 3601},
        {"today", 43200},
        {"yesterday", 129600},
        {"11:30", 1800},
        {"2025-02-28", 129600},
        {"@1740826790", 10},
        {"2025-03-01 11:59:58", 2},
        {"2025-03-01T10:00:00Z", 3600},
        {"2025-03-01 10:00 UTC", 3600},
        {"2025-03-01T12:00:00+02:00", 3600},
        {"9999w", 1740826800},
    };
    static const char *const wrong[] = {"", "soon", "2025-02-30", "25:00", "12:00 sharp", "@", "--1h"};
    uint64_t usec;

    setenv("TZ", "EAST-1", true);
    tzset();
    for (size_t i = 0; i < ELEMENTSOF(cases); i++)
        if (timestamp_parse(cases[i].text, (uint64_t) now * USEC_PER_SEC, &usec, &error) < 0 ||
            usec != (uint64_t) (now - cases[i].ago) * USEC_PER_SEC)
            fail_msg("%s", cases[i].text);
    for (size_t i = 0; i < ELEMENTSOF(wrong); i++)
        assert_int_equal(timestamp_parse(wrong[i], (uint64_t) now * USEC_PER_SEC, &usec, &error), -EINVAL);
}

static int extract_into(void **state, int archive) {
    AUTO_CLOSE int in = archive, directory = open(*state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return extract(in, directory, "a", "b", &error);
}

static void the_confined_child_can_make_every_kind_of_entry_and_reports_errors(void **state) {
    for (int round = 0; round < 2; round++)
        if (extract_into(state, ARCHIVE({"a/d", S_IFDIR | 0750}, {"a/d/f", S_IFREG | 0644, "x", 9999},
                                        {"a/h", 0644, "a/d/f"}, {"a/l", S_IFLNK, "/"})) < 0)
            fail_msg("%s", error.message);
    shell(state, "[ b/h -ef b/d/f -a -L b/l -a $(stat -c %s b/h) = 10000 -a $(stat -c %a b/d) = 750 ]");

    assert_true(extract_into(state, ARCHIVE({"sibling", S_IFREG, "x"})) < 0);
    assert_contains(error.message, "sibling: it was not asked for");
    assert_int_equal(extract_into(state, memfd_create("empty", MFD_CLOEXEC)), -EBADMSG);
    shell(state, "[ $(ls -A) = b ]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(task_options_become_those_of_the_bus),
        cmocka_unit_test(options_end_where_the_command_begins),
        cmocka_unit_test(a_bad_option_is_named),
        cmocka_unit_test(a_refused_variable_keeps_its_value_to_itself),
        cmocka_unit_test(an_argument_may_be_as_long_as_the_kernel_allows),
        cmocka_unit_test(times_are_read_as_journalctl_reads_them),
        test_in_directory(the_confined_child_can_make_every_kind_of_entry_and_reports_errors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
