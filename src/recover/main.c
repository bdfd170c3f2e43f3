/* cordon-recover writes the stop record that cordon-sweep could not: with a task's ID after that task's unit has
 * failed, and without one at boot, for the tasks that were running when the host went down. It needs nothing but the
 * start record, so no file has to outlive a task for its sake. */

#include <search.h>
#include <stdio.h>

#include "base/strv.h"
#include "base/text.h"
#include "policy/name.h"
#include "unit/history.h"
#include "unit/layout.h"
#include "unit/lifecycle.h"
#include "unit/mapping.h"

#define PATIENCE_USEC (10 * USEC_PER_SEC)

/* Of "FIELD=value" as the journal gives it. The caller frees it. */
static char *value_of(const char *field, const char *data, size_t size) {
    size_t length = strlen(field);

    if (size <= length || memcmp(data, field, length) != 0 || data[length] != '=')
        return NULL;
    return strndup(data + length + 1, size - length - 1);
}

static char *field_of(sd_journal *history, const char *field) {
    const void *data;
    size_t size;

    return sd_journal_get_data(history, field, &data, &size) < 0 ? NULL : value_of(field, data, size);
}

static int is_of_this_boot(sd_journal *history) {
    sd_id128_t then, now;
    int r;

    if ((r = sd_journal_get_monotonic_usec(history, &(uint64_t){0}, &then)) < 0 || (r = sd_id128_get_boot(&now)) < 0)
        return r;
    return sd_id128_equal(then, now);
}

/* Who the task was, from its start record. */
static int read_identity(sd_journal *history, Spec *spec) {
    static const struct {
        const char *name;
        Field field;
    } fields[] = {{"CORDON_TASK", FIELD_TASK},   {"CORDON_NAME", FIELD_NAME},
                  {"CORDON_OWNER", FIELD_OWNER}, {"CORDON_OWNER_UID", FIELD_OWNER_UID},
                  {"CORDON_AGENT", FIELD_AGENT}, {"CORDON_PROFILE", FIELD_PROFILE},
                  {"CORDON_LABEL", FIELD_LABEL}};
    Draft draft = draft_new(MESSAGE_SPEC, 0);
    const void *data;
    size_t size;

    SD_JOURNAL_FOREACH_DATA(history, data, size)
    for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
        AUTO_FREE char *value = value_of(fields[i].name, data, size);

        if (value && field_type(fields[i].field) == FIELD_TYPE_NUMBER)
            draft_number(&draft, fields[i].field, strtoull(value, NULL, 10));
        else
            draft_text(&draft, fields[i].field, value);
    }
    return spec_from_draft(&draft, spec);
}

static int settle(sd_journal *history, const char *id) {
    AUTO(journal_freep) Journal *journal = NULL;
    AUTO(spec_done) Spec spec = {0};

    int r = history_find(history, id, AUDIT_STOP);
    if (r != 0 || (r = history_find(history, id, AUDIT_START)) <= 0)
        return r;

    int this_boot = r = is_of_this_boot(history);
    if (r < 0 || (r = read_identity(history, &spec)) < 0 ||
        (r = journal_new(JOURNAL_SOCKET, "cordon-recover", &spec.message, NULL, &journal)) < 0)
        return r;
    lifecycle_record_late_stop(journal, &spec.message, this_boot ? RESULT_UNKNOWN : RESULT_INTERRUPTED);
    return journal_flush(journal, PATIENCE_USEC) > 0 ? -ETIMEDOUT : 0;
}

static int compare_ids(const void *a, const void *b) {
    return strcmp(a, b);
}

/* Keeps the tree at the tasks of earlier boots that have started and not stopped. */
static int follow(sd_journal *history, void **open) {
    AUTO_FREE char *id = field_of(history, "CORDON_TASK"), *event = field_of(history, "CORDON_EVENT");
    if (!id || !event || !task_id_is_valid(id))
        return 0;

    char **known = tfind(id, open, compare_ids);
    if (known && streq(event, "stop")) {
        AUTO_FREE char *kept = *known;

        tdelete(kept, open, compare_ids);
    } else if (!known && streq(event, "start") && is_of_this_boot(history) == 0) {
        if (!tsearch(id, open, compare_ids))
            return -ENOMEM;
        id = NULL;
    }
    return 0;
}

static int settle_earlier_boots(sd_journal *history) {
    void *open = NULL;
    int r;

    if ((r = history_match(history, AUDIT_START)) >= 0 && (r = history_match(history, AUDIT_STOP)) >= 0)
        while ((r = sd_journal_next(history)) > 0 && (r = follow(history, &open)) >= 0)
            continue;

    while (open) {
        AUTO_FREE char *id = *(char **) open;

        tdelete(id, &open, compare_ids);
        if (r >= 0)
            r = settle(history, id);
    }
    return r;
}

int main(int argc, char **argv) {
    AUTO(sd_journal_closep) sd_journal *history = NULL;
    const char *id = argv[argc > 0];

    if (argc > 2 || (id && !task_id_is_valid(id))) {
        log_warning("usage: cordon-recover [ID] (only systemd runs this program)");
        return EXIT_FAILURE;
    }
    mapping_remove_orphans();

    int r = history_open(&history);
    if (r >= 0 && id)
        r = history_catch_up(history, id);
    /* A journal that stores nothing lacks no stop record either. */
    if (r == -ETIMEDOUT && history_find(history, id, AUDIT_START) == 0)
        return EXIT_SUCCESS;
    if (r >= 0)
        r = id ? settle(history, id) : settle_earlier_boots(history);
    if (r < 0)
        log_warning("Cannot check the journal for missing stop records: %s", strerror(-r));
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
