#include "trail/entry.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <syslog.h>

#include "base/text.h"

#define ROW(name, member) \
    { name "=", sizeof(name), offsetof(Envelope, member) }

static const struct {
    const char *start;
    size_t length, offset;
} envelope_fields[] = {
    ROW("_UID", uid),
    ROW("_GID", gid),
    ROW("_PID", pid),
    ROW("_BOOT_ID", boot),
    ROW("_TRANSPORT", transport),
    ROW("_SYSTEMD_UNIT", unit),
    ROW("_SOURCE_REALTIME_TIMESTAMP", sent),
    ROW("SYSLOG_IDENTIFIER", identifier),
    ROW("CORDON_TASK", task),
    ROW("CORDON_EVENT", event),
    ROW("CORDON_SEQUENCE", sequence),
    ROW("CORDON_OWNER_UID", owner_uid),
    ROW("CORDON_KEEPER_UID", keeper_uid),
    ROW("CORDON_KEEPER_PID", keeper_pid),
    ROW("CORDON_GATE_UID", gate_uid),
    ROW("CORDON_GATE_PID", gate_pid),
    ROW("CORDON_TIME_USEC", seen),
};

void envelope_add(Envelope *envelope, const char *data, size_t size) {
    for (size_t i = 0; i < ELEMENTSOF(envelope_fields); i++) {
        Word *word = (Word *) ((char *) envelope + envelope_fields[i].offset);
        size_t skip = envelope_fields[i].length;

        if (size < skip || memcmp(data, envelope_fields[i].start, skip) != 0)
            continue;
        if (!word->text[0] && size - skip < sizeof(word->text) && text_is_valid(data + skip, size - skip))
            memcpy(word->text, data + skip, size - skip);
        return;
    }
}

uint64_t word_number(const Word *word, uint64_t fallback) {
    uint64_t value = strtoull(word->text, NULL, 10);

    return !word->text[0] || word->text[strspn(word->text, DIGITS)] || value > INT64_MAX ? fallback : value;
}

uint64_t envelope_time(const Envelope *envelope, uint64_t received) {
    /* Nothing happens after its record has arrived, and seeking by time relies on that. */
    return MIN(received, word_number(&envelope->seen, word_number(&envelope->sent, received)));
}

json_t *entry_record_new(const Envelope *envelope, uint64_t time) {
    return json_pack("{s:s,s:o,s:{}}", "id", envelope->task.text, "time_usec", json_quantity(time), "labels");
}

/* A start record has these once for each. */
static int add_to_list(json_t *record, const char *key, const char *value) {
    const char *list = streq(key, "volume") ? "volumes" : streq(key, "read_only_path") ? "read_only_paths" : NULL;

    if (list && !json_is_array(json_object_get(record, list)) && json_object_set_new(record, list, json_array()) < 0)
        return -1;
    return list ? json_array_append_new(json_object_get(record, list), json_string(value)) : 0;
}

int entry_record_add(json_t *record, const char *data, size_t size) {
    AUTO(buffer_done) Buffer text = {0};

    if (size < strlen("CORDON_x") || !(memcmp(data, "CORDON_", 7) == 0 || memcmp(data, "MESSAGE=", 8) == 0 ||
                                       (size > 9 && memcmp(data, "PRIORITY=", 9) == 0)))
        return 0;

    text_append_escaped(&text, data, size);
    AUTO_FREE char *name = buffer_steal(&text);
    if (!name)
        return -ENOMEM;

    char *value = strchr(name, '=');
    if (!value)
        return 0;
    *value++ = 0;
    for (char *p = name; *p; p++)
        *p = (char) tolower((unsigned char) *p);

    const char *key = startswith(name, "cordon_") ?: name, *equals = strchrnul(value, '=');
    int r = 0;
    if (streq(key, "label"))
        r = json_object_setn_new(json_object_get(record, "labels"), value, (size_t) (equals - value),
                                 json_string(equals + (*equals == '=')));
    /* What we put there ourselves stays. */
    else if (!streq(key, "task") && !json_object_get(record, key))
        r = json_object_set_new(record, key, json_string(value));
    return r < 0 || add_to_list(record, key, value) < 0 ? -ENOMEM : 0;
}

json_t *entry_gap_new(const json_t *record, const char *writer, uint64_t count) {
    static const char *const shared[] = {"id", "time_usec", "labels", "name", "owner", "agent", "profile"};
    json_auto_t *gap = json_pack("{s:s,s:s,s:o,s:o}", "event", "gap", "writer", writer, "count",
                                 json_sprintf("%" PRIu64, count), "message",
                                 json_sprintf("%" PRIu64 " record%s of the task's %s %s missing from the journal here.",
                                              count, count == 1 ? "" : "s", writer, count == 1 ? "is" : "are"));

    for (size_t i = 0; i < ELEMENTSOF(shared); i++)
        if (json_object_get(record, shared[i]) &&
            json_object_set(gap, shared[i], json_object_get(record, shared[i])) < 0)
            return NULL;
    return json_incref(gap);
}

bool entry_is_denial(const json_t *record) {
    return member_is(record, "verdict", "deny") &&
           !(member_is(record, "event", "syscall") && member_count(record, "priority", 0) >= LOG_INFO);
}
