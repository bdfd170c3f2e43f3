#pragma once

/* Journal entries from text, for the tests of the trail and the report. */

#include "unit.h"

#include "trail/entry.h"

#define TASK_ID "abcdefghijkl"

/* Fields are NAME=VALUE, separated by "|". Of two with one name, the first counts. */
static inline Envelope envelope_of(const char *fields) {
    Envelope envelope = {0};

    for (const char *end; *fields; fields = end + (*end != 0)) {
        end = strchrnul(fields, '|');
        envelope_add(&envelope, fields, (size_t) (end - fields));
    }
    return envelope;
}

/* The same, without CORDON_ before each name, and with the event first. */
static inline json_t *record_at(uint64_t time, const char *format, ...) PRINTF(2, 3);
static inline json_t *record_at(uint64_t time, const char *format, ...) {
    json_t *record = entry_record_new(&(Envelope){.task = {TASK_ID}}, time);
    AUTO(buffer_done) Buffer text = {0};
    va_list arguments;

    buffer_append_string(&text, "EVENT=");
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);

    for (const char *fields = buffer_data(&text), *end; *fields; fields = end + (*end != 0)) {
        AUTO(buffer_done) Buffer field = {0};

        end = strchrnul(fields, '|');
        buffer_printf(&field, "CORDON_%.*s", (int) (end - fields), fields);
        assert_int_equal(entry_record_add(record, buffer_data(&field), field.size), 0);
    }
    return record;
}

#define assert_lacks(text, part) \
    do { \
        if (strstr(text, part)) \
            fail_msg("\"%s\" contains \"%s\"", text, part); \
    } while (0)
