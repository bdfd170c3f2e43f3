#include "audit/record.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"

const AuditEventInfo audit_events[AUDIT_EVENT_COUNT] = {
#define X(event, name, id, priority) {name, id, priority},
    AUDIT_EVENTS(X)
#undef X
};

Record record_new(AuditEvent event, const char *format, ...) {
    Record record = {.event = event, .priority = audit_events[event].priority};
    AUTO(buffer_done) Buffer message = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    record_text(&record, "MESSAGE", buffer_data(&message));
    return record;
}

void record_done(Record *record) {
    buffer_done(&record->fields);
}

void record_bytes(Record *record, const char *field, const char *data, size_t size) {
    if (size > RECORD_VALUE_MAX) {
        size = RECORD_VALUE_MAX;
        record->truncated = true;
    }
    buffer_append_string(&record->fields, field);
    buffer_append_string(&record->fields, "=");
    text_append_escaped(&record->fields, data, size);
    buffer_append_string(&record->fields, "\n");
}

void record_text(Record *record, const char *field, const char *text) {
    if (text)
        record_bytes(record, field, text, strlen(text));
}

void record_number(Record *record, const char *field, uint64_t number) {
    if (number == UNLIMITED)
        record_text(record, field, "infinity");
    else
        buffer_printf(&record->fields, "%s=%" PRIu64 "\n", field, number);
}

void record_keyed_number(Record *record, const char *key, uint64_t number) {
    char field[64] = "CORDON_";

    for (size_t at = strlen(field); *key && at < sizeof(field) - 1; key++)
        field[at++] = (char) toupper((unsigned char) *key);
    record_number(record, field, number);
}

void record_verdict(Record *record, bool allowed, const char *rule) {
    record_text(record, "CORDON_VERDICT", allowed ? "allow" : "deny");
    record_text(record, "CORDON_RULE", rule);
    if (!allowed)
        record->priority = LOG_WARNING;
}
