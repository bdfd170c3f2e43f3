#include "unit/lifecycle.h"

#include <inttypes.h>
#include <time.h>

#include "policy/audit-level.h"
#include "policy/limit.h"
#include "unit/usage.h"

static const char *title(const Message *spec) {
    return message_text(spec, FIELD_NAME) ?: message_text(spec, FIELD_TASK);
}

void lifecycle_record_start(Journal *journal, const Message *spec, struct ucred keeper, struct ucred gate) {
    Limits limits = limits_from_message(spec);
    Record record = record_new(AUDIT_START, "Task %s starts for %s in profile %s, with %s of memory and %s of disk.",
                               title(spec), message_text(spec, FIELD_OWNER), message_text(spec, FIELD_PROFILE),
                               quantity_format(QUANTITY_SIZE, limits.of[LIMIT_MEMORY]).text,
                               quantity_format(QUANTITY_SIZE, limits.of[LIMIT_SCRATCH]).text);

    record_number(&record, "CORDON_OWNER_UID", message_number(spec, FIELD_OWNER_UID, 0));
    record_text(&record, "CORDON_AUDIT", audit_level_name(audit_level_of(spec)));
    record_text(&record, "CORDON_ISOLATION", message_text(spec, FIELD_ISOLATION));
    record_text(&record, "CORDON_IMAGE", message_text(spec, FIELD_IMAGE));
    record_text(&record, "CORDON_PARENT_TASK", message_text(spec, FIELD_PARENT_TASK));
    record_text(&record, "CORDON_SNAPSHOT", message_text(spec, FIELD_SNAPSHOT));
    record_text(&record, "CORDON_IMAGE_DIGEST", message_text(spec, FIELD_IMAGE_DIGEST));
    record_text(&record, "CORDON_SOURCE_DIGEST", message_text(spec, FIELD_SOURCE_DIGEST));
    record_number(&record, "CORDON_WRITABLE_ROOT", message_flag(spec, FIELD_WRITABLE_ROOT));
    record_number(&record, "CORDON_AS_ROOT", message_flag(spec, FIELD_AS_ROOT));
    record_text(&record, "CORDON_CEILING", message_flag(spec, FIELD_PAST_CEILING) ? "overridden" : NULL);
    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_VOLUME || value.field == FIELD_READ_ONLY_PATH)
            record_text(&record, value.field == FIELD_VOLUME ? "CORDON_VOLUME" : "CORDON_READ_ONLY_PATH", value.data);
    record_number(&record, "CORDON_WARM", message_flag(spec, FIELD_WARM));
    if (keeper.uid != 0) {
        record_number(&record, "CORDON_KEEPER_UID", keeper.uid);
        record_number(&record, "CORDON_KEEPER_PID", (uint64_t) keeper.pid);
    }
    if (gate.uid != 0)
        record_number(&record, "CORDON_GATE_UID", gate.uid);
    if (gate.pid > 0)
        record_number(&record, "CORDON_GATE_PID", (uint64_t) gate.pid);
    if (keeper.uid != 0 && message_value(spec, FIELD_ORDERED).data)
        record_number(&record, "CORDON_STARTUP_USEC",
                      now_usec(CLOCK_MONOTONIC) - message_number(spec, FIELD_ORDERED, 0));
    record_text(&record, "CORDON_RECORD", message_flag(spec, FIELD_RECORD) ? "yes" : "no");
    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        record_keyed_number(&record, limit_info[limit].name, limits.of[limit]);
    journal_write(journal, &record);
}

void lifecycle_record_stop(Journal *journal, const Message *spec, const Ledger *ledger) {
    Usage usage = usage_read(spec, ledger);
    Record record;

    if (ledger->cause[0])
        record =
            record_new(AUDIT_STOP, "Task %s %s: %s.", title(spec), task_result_phrase(ledger->result), ledger->cause);
    else
        record = record_new(AUDIT_STOP, "Task %s %s after %s and %" PRIu64 " command%s.", title(spec),
                            task_result_phrase(ledger->result),
                            quantity_format_rounded(QUANTITY_TIME, usage.of[USAGE_RUNTIME]).text, ledger->commands,
                            ledger->commands == 1 ? "" : "s");
    if (ledger->cause[0])
        record.priority = LOG_WARNING;

    record_text(&record, "CORDON_RESULT", task_result_name(ledger->result));
    record_number(&record, "CORDON_OWNER_UID", message_number(spec, FIELD_OWNER_UID, 0));
    if (ledger->gate_pid > 0) {
        record_number(&record, "CORDON_KEEPER_UID", ledger->keeper_uid);
        record_number(&record, "CORDON_KEEPER_PID", ledger->keeper_pid);
        record_number(&record, "CORDON_GATE_UID", ledger->gate_uid);
        record_number(&record, "CORDON_GATE_PID", ledger->gate_pid);
    }
    for (UsageItem item = 0; item < USAGE_COUNT; item++)
        record_keyed_number(&record, usage_keys[item], usage.of[item]);
    for (StartStep step = 0; step < STEP_COUNT; step++)
        record_keyed_number(&record, start_steps[step].field, ledger->timeline.usec[step]);
    journal_write(journal, &record);
}

void lifecycle_record_late_stop(Journal *journal, const Message *spec, TaskResult result) {
    Record record = record_new(AUDIT_STOP, "Task %s %s.", title(spec), task_result_phrase(result));

    record.priority = LOG_WARNING;
    record_text(&record, "CORDON_RESULT", task_result_name(result));
    record_number(&record, "CORDON_OWNER_UID", message_number(spec, FIELD_OWNER_UID, 0));
    journal_write(journal, &record);
}
