/* cordon-sweep is a task unit's ExecStopPost=. By then every process of the task is dead, however it ended. It sees the
 * scratch mapping off, which the kernel does by itself unless setup died half-way, and writes the one stop record. */

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/strv.h"
#include "unit/history.h"
#include "unit/layout.h"
#include "unit/lifecycle.h"
#include "unit/mapping.h"
#include "unit/standby.h"
#include "unit/watcher.h"

#define PATIENCE_USEC (10 * USEC_PER_SEC)

static void remove_mapping(const char *name) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
    int r;

    while ((r = mapping_remove(name, false)) == -EBUSY && now_usec(CLOCK_MONOTONIC) < deadline)
        (void) poll(NULL, 0, 5);
    if (r == -EBUSY)
        r = mapping_remove(name, true);
    if (r < 0 && r != -ENXIO && r != -ENOENT)
        log_warning("Cannot remove %s: %s", name, strerror(-r));
}

static void remove_mappings(const char *own) {
    AUTO(strv_freep) char **names = NULL;

    (void) mapping_list(&names);
    STRV_FOREACH (name, names)
        if (streq(layout_task_of_mapping(*name).text, own))
            remove_mapping(*name);
    mapping_remove_orphans();
}

static bool has_start_record(const char *id, const Ledger *ledger) {
    AUTO(sd_journal_closep) sd_journal *history = NULL;

    if (ledger->start_recorded != START_IN_DOUBT)
        return ledger->start_recorded;
    if (history_open(&history) < 0)
        return false;
    (void) history_catch_up(history, id);
    return history_find(history, id, AUDIT_START) > 0;
}

/* The gate follows the keeper out by itself. Its last records belong before the stop record. */
static void await_gate(const char *id) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;

    while (access(layout_gate_runtime(id).text, F_OK) == 0 && now_usec(CLOCK_MONOTONIC) < deadline)
        (void) poll(NULL, 0, 5);
}

/* For a task whose keeper did not get to say how it ended. */
static void take_result_from_systemd(Ledger *ledger) {
    const char *result = getenv("SERVICE_RESULT") ?: "", *code = getenv("EXIT_CODE") ?: "";
    const char *status = getenv("EXIT_STATUS") ?: "unknown";
    bool signalled = streq(code, "killed") || streq(code, "dumped");

    if (streq(result, "timeout"))
        ledger->result = RESULT_TIMEOUT;
    else if (streq(result, "success"))
        ledger->result = RESULT_STOPPED;
    else {
        ledger->result = ledger->state == TASK_STARTING ? RESULT_SETUP_FAILED
                         : signalled                    ? RESULT_KILLED
                                                        : RESULT_FAILED;
        snprintf(ledger->cause, sizeof(ledger->cause), "its main process %s%s",
                 signalled ? "got SIG" : "exited with status ", status);
    }
}

/* A standby that was claimed goes by what its usher wrote. Any other keeps its spec, and so its Journal writes nothing.
 */
static void take_claim(Spec *spec, Ledger *ledger) {
    AUTO_CLOSE int fd = open(layout_runtime(spec->id, RUNTIME_IDENTITY).text, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    AUTO(spec_done) Spec identity = {0};

    ledger->start_recorded = true;
    if (fd < 0 || spec_read(fd, &identity) < 0 || spec_is_standby(&identity.message))
        return;
    spec_done(spec);
    *spec = identity;
    identity = (Spec){0};
    /* The keeper is claimed only once the record is written. */
    if (ledger->started == 0)
        ledger->start_recorded = START_IN_DOUBT;
}

int main(void) {
    AUTO(journal_freep) Journal *journal = NULL;
    AUTO(spec_done) Spec spec = {0};

    int r = spec_read(UNIT_FD_SPEC, &spec);
    if (r < 0) {
        log_warning("Cannot read the task's specification (only systemd runs this program): %s", strerror(-r));
        return EXIT_FAILURE;
    }

    if (spec_is_spent(UNIT_FD_SPEC))
        return EXIT_SUCCESS;
    spec_mark_spent(UNIT_FD_SPEC);

    await_gate(spec.id);
    Ledger ledger = ledger_read(spec.id);
    if (spec_is_standby(&spec.message))
        take_claim(&spec, &ledger);
    r = journal_new(JOURNAL_SOCKET, "cordon-sweep", &spec.message, NULL, &journal);
    if (r >= 0) {
        if (ledger.result == RESULT_NONE)
            take_result_from_systemd(&ledger);
        if (!has_start_record(spec.id, &ledger))
            lifecycle_record_start(journal, &spec.message, (struct ucred){0}, (struct ucred){0});
        journal_count_lost(journal, LOSS_JOURNAL, ledger.records_lost);
        if (ledger.ring_size > 0 && ledger.commands > 0 && !ledger.keeper_finished)
            journal_note_gap(journal, LOSS_KEEPER);
        (void) journal_flush(journal, PATIENCE_USEC / 2);
        lifecycle_record_stop(journal, &spec.message, &ledger);
    }

    remove_mappings(spec.id);
    /* The watcher does this when the unit has gone, so that nobody waits for it. */
    if (!watcher_is_running() && watcher_forget(spec.id) < 0)
        log_warning("Cannot take task %s out of the watcher's maps.", spec.id);

    if (r < 0 || journal_flush(journal, PATIENCE_USEC) > 0) {
        log_warning("Cannot write the stop record of task %s.", spec.id);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
