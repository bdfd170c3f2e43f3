/* The Python package has an exception for each error name that cordond has, and no other, and the project's version. */

#include "unit.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "config.h"

static void each_error_name_has_one_exception(void **state) {
    AUTO(buffer_done) Buffer source = {0};
    size_t count = 0;
    char line[128];

    assert_int_equal(file_read(AT_FDCWD, "bindings/python/cordon/errors.py", &source, MIB), 0);
    for (ErrorKind kind = 0; kind < ERROR_KIND_COUNT; kind++) {
        snprintf(line, sizeof(line), "\nclass %s(CallError):\n", strrchr(error_bus_name(kind), '.') + 1);
        if (!strstr(buffer_data(&source), line))
            fail_msg("errors.py has no exception for %s", error_bus_name(kind));
    }
    for (const char *at = buffer_data(&source); (at = strstr(at, "(CallError):")); at++)
        count++;
    assert_int_equal(count, ERROR_KIND_COUNT);
}

static void each_exception_is_exported(void **state) {
    AUTO(buffer_done) Buffer source = {0};
    char name[128];

    assert_int_equal(file_read(AT_FDCWD, "bindings/python/cordon/__init__.py", &source, MIB), 0);
    for (ErrorKind kind = 0; kind < ERROR_KIND_COUNT; kind++) {
        snprintf(name, sizeof(name), "\"%s\",", strrchr(error_bus_name(kind), '.') + 1);
        assert_contains(buffer_data(&source), name);
    }
}

static void the_version_is_the_projects(void **state) {
    AUTO(buffer_done) Buffer project = {0};

    assert_int_equal(file_read(AT_FDCWD, "bindings/python/pyproject.toml", &project, MIB), 0);
    assert_contains(buffer_data(&project), "\nversion = \"" CORDON_VERSION "\"\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_error_name_has_one_exception),
        cmocka_unit_test(each_exception_is_exported),
        cmocka_unit_test(the_version_is_the_projects),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
