#include "unit.h"

#include "base/strv.h"
#include "policy/attachment.h"

typedef int Adder(char ***list, const char *text, Error *error);

static void assert_spelled(Adder *add, const char *text, const char *spelling) {
    AUTO(strv_freep) char **list = NULL;
    Error error;

    assert_int_equal(add(&list, text, &error), 0);
    assert_int_equal(add(&list, spelling, &error), 0);
    assert_int_equal(strv_length(list), 1);
    assert_string_equal(list[0], spelling);
}

static void assert_refused(Adder *add, const char *text, const char *cause) {
    AUTO(strv_freep) char **list = NULL;
    Error error;

    assert_true(add(&list, text, &error) < 0);
    assert_contains(error.message, cause);
}

static void each_has_one_spelling(void **state) {
    assert_spelled(attachment_add_volume, "v:/data/", "v:/data");
    assert_spelled(attachment_add_volume, "v://a/./b c:RW", "v:/a/b c");
    assert_spelled(attachment_add_volume, "v:cache:ro", "v:/workspace/cache:ro");
    assert_spelled(attachment_add_volume, "v:.", "v:/workspace");
    assert_spelled(attachment_add_volume, "v:/devices/...", "v:/devices/...");
    assert_spelled(attachment_add_host_path, "/srv/a/", "/srv/a:/srv/a");
    assert_spelled(attachment_add_host_path, "-/srv//a:in", "-/srv/a:/workspace/in");
}

static void a_bad_one_is_refused_with_its_cause(void **state) {
    char long_path[2 * ATTACHMENT_PATH_MAX] = "v:/";

    memset(long_path + 3, 'x', sizeof(long_path) - 4);
    assert_refused(attachment_add_volume, long_path, "longer than");
    assert_refused(attachment_add_volume, "v", "NAME:PATH");
    assert_refused(attachment_add_volume, "v:", "empty");
    assert_refused(attachment_add_volume, ":/a", "volume name");
    assert_refused(attachment_add_volume, "./src:/a", "ReadOnlyPaths=");
    assert_refused(attachment_add_volume, "v:/a:z", "neither ro nor rw");
    assert_refused(attachment_add_volume, "v:/a/../proc", "\"..\"");
    assert_refused(attachment_add_volume, "v:/./", "/ itself");
    assert_refused(attachment_add_volume, "v://proc/sys", "/proc");
    assert_refused(attachment_add_volume, "v:/usr/", "cannot be covered");
    assert_refused(attachment_add_host_path, "srv", "/HOST/PATH");
    assert_refused(attachment_add_host_path, "/a:/b:ro", "/HOST/PATH");
    assert_refused(attachment_add_host_path, "/proc/1/root:/a", "/proc cannot be shown");
    assert_refused(attachment_add_host_path, "/run:/a", "/run/cordon cannot be shown");
}

static void there_is_a_limit_on_their_number(void **state) {
    AUTO(strv_freep) char **list = NULL;
    Error error;

    for (int i = 0; i <= VOLUMES_PER_TASK_MAX; i++)
        assert_int_equal(attachment_add_volume(&list, (char[]){(char) ('a' + i), ':', 'p', 0}, &error) < 0,
                         i == VOLUMES_PER_TASK_MAX);
    assert_contains(error.message, "at most 8");
}

static int check(const char *volume, const char *other, const char *host_path) {
    return attachments_check((char *[]){(char *) volume, (char *) other, NULL}, (char *[]){(char *) host_path, NULL},
                             &(Error){0});
}

static void none_lies_in_another(void **state) {
    assert_int_equal(check("a:/x", "b:/xy", "/srv:/y"), 0);
    assert_true(check("a:/x", "b:/x/y", NULL) < 0);
    assert_true(check("a:/x/y", "b:/x", NULL) < 0);
    assert_true(check("a:/x", "a:/y", NULL) < 0);
    assert_true(check("a:/x", NULL, "/srv:/x/y") < 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_has_one_spelling),
        cmocka_unit_test(a_bad_one_is_refused_with_its_cause),
        cmocka_unit_test(there_is_a_limit_on_their_number),
        cmocka_unit_test(none_lies_in_another),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
