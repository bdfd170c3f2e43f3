/* docs/audit.md names every event, field and metric that the code has, and none that it has not. */

#include "unit.h"

#include <ctype.h>
#include <fcntl.h>

#include "audit/event.h"
#include "base/fd.h"
#include "base/strv.h"
#include "base/text.h"
#include "policy/limit.h"
#include "trail/metrics.h"
#include "unit/timeline.h"
#include "unit/usage.h"

#define FIELD_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZ_" DIGITS

static Buffer manual, catalog;
static char **fields; /* that the code writes, without CORDON_ */

static void add_name(char ***names, const char *start, size_t length) {
    AUTO_FREE char *name = strndup(start, length);

    for (char *p = name; *p; p++)
        *p = (char) toupper((unsigned char) *p);
    if (length > 0 && !strv_contains(*names, name))
        assert_int_equal(strv_append(names, name), 0);
}

static int scan_source(const char *path, const struct stat *status, int type, struct FTW *walk) {
    AUTO(buffer_done) Buffer text = {0};

    /* A reader's mention of a field does not show that anything writes it, and the minter's are variables. */
    if (type != FTW_F || !streq(strrchr(path, '.') ?: "", ".c") || startswith(path, "src/trail/") ||
        startswith(path, "src/mint/"))
        return 0;
    assert_int_equal(file_read(AT_FDCWD, path, &text, MIB), 0);
    for (const char *at = buffer_data(&text); (at = strstr(at, "\"CORDON_"));) {
        at += strlen("\"CORDON_");
        add_name(&fields, at, strspn(at, FIELD_CHARACTERS));
    }
    return 0;
}

static int read_all(void **state) {
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        add_name(&fields, limit_info[limit].name, strlen(limit_info[limit].name));
    for (UsageItem item = 0; item < USAGE_COUNT; item++)
        add_name(&fields, usage_keys[item], strlen(usage_keys[item]));
    for (StartStep step = 0; step < STEP_COUNT; step++)
        add_name(&fields, start_steps[step].field, strlen(start_steps[step].field));
    return file_read(AT_FDCWD, "docs/audit.md", &manual, MIB) < 0 ||
           file_read(AT_FDCWD, "src/audit/cordon.catalog", &catalog, MIB) < 0 || nftw("src", scan_source, 8, FTW_PHYS);
}

/* The text under a heading, up to the next of its level. */
static char *chapter(const char *heading) {
    const char *start = strstr(buffer_data(&manual), heading);

    assert_non_null(start);
    return strndup(start, (size_t) ((strstr(start + 1, "\n## ") ?: strchr(start, 0)) - start));
}

static void every_event_has_a_row_and_a_catalog_entry(void **state) {
    AUTO_FREE char *events = chapter("\n## Events\n");
    size_t rows = 0;
    char part[128];

    for (AuditEvent event = 0; event < AUDIT_EVENT_COUNT; event++) {
        snprintf(part, sizeof(part), "\n| `%s` |", audit_events[event].name);
        if (!strstr(events, part))
            fail_msg("docs/audit.md has no row for the event %s", audit_events[event].name);
        snprintf(part, sizeof(part), "\n-- %s\n", audit_events[event].message_id);
        if (!strstr(buffer_data(&catalog), part))
            fail_msg("cordon.catalog has no entry for the event %s", audit_events[event].name);
    }
    for (const char *at = events; (at = strstr(at, "\n| `")); at++)
        rows += islower((unsigned char) at[4]) != 0;
    assert_int_equal(rows, AUDIT_EVENT_COUNT);
}

static void the_manual_has_exactly_the_fields_that_are_written(void **state) {
    AUTO_FREE char *events = chapter("\n## Events\n");
    AUTO(buffer_done) Buffer wrong = {0};
    AUTO(strv_freep) char **named = NULL;

    for (const char *at = events; (at = strchr(at, '`')); at = strchr(at + 1, '`') + 1)
        if (at[1 + strspn(at + 1, FIELD_CHARACTERS)] == '`' && !startswith(at + 1, "CORDON_"))
            add_name(&named, at + 1, strspn(at + 1, FIELD_CHARACTERS));

    STRV_FOREACH (field, fields)
        if (!strv_contains(named, *field))
            buffer_printf(&wrong, " %s is not in docs/audit.md.", *field);
    STRV_FOREACH (field, named)
        if (!strv_contains(fields, *field))
            buffer_printf(&wrong, " Nothing writes %s.", *field);
    assert_string_equal(buffer_data(&wrong), "");
    assert_true(strv_contains(fields, "VERDICT"));
}

static void every_metric_has_a_row(void **state) {
    AUTO_FREE char *metrics = chapter("\n## Metrics\n");
    AUTO(buffer_done) Buffer text = {0};
    char row[128];

    metrics_format(NULL, VIEWER_ALL, &text);
    assert_contains(buffer_data(&text), "# TYPE ");
    for (const char *at = buffer_data(&text); (at = strstr(at, "# TYPE "));) {
        at += strlen("# TYPE ");
        snprintf(row, sizeof(row), "\n| `%.*s` |", (int) strcspn(at, " "), at);
        assert_contains(metrics, row);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_has_a_row_and_a_catalog_entry),
        cmocka_unit_test(the_manual_has_exactly_the_fields_that_are_written),
        cmocka_unit_test(every_metric_has_a_row),
    };

    return cmocka_run_group_tests(tests, read_all, NULL);
}
