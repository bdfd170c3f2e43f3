#include <strings.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "client/arguments.h"

static bool parse_calendar(const char *text, time_t now, time_t *ret) {
    static const char *const formats[] = {
        "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
        "%Y-%m-%d",          "%H:%M:%S",          "%H:%M",          "today",
        "yesterday",
    };

    for (size_t i = 0; i < ELEMENTSOF(formats); i++) {
        struct tm fields;

        localtime_r(&now, &fields);
        fields.tm_hour = fields.tm_min = fields.tm_sec = 0;
        const char *rest = strptime(text, formats[i], &fields);
        if (!rest)
            continue;

        /* timegm() would take February 30 for a day in March. */
        struct tm normal = fields;
        normal.tm_sec = 0;
        timegm(&normal);
        if (normal.tm_mday != fields.tm_mday)
            return false;

        rest += strspn(rest, WHITESPACE);
        fields.tm_mday -= streq(formats[i], "yesterday");
        fields.tm_isdst = -1;
        if (isempty(rest)) {
            *ret = mktime(&fields);
            return true;
        }

        struct tm zone = {0};
        if (strcasecmp(rest, "UTC") == 0 || ((rest = strptime(rest, "%z", &zone)) && isempty(rest))) {
            *ret = timegm(&fields) - zone.tm_gmtoff;
            return true;
        }
    }
    return false;
}

int timestamp_parse(const char *text, uint64_t now, uint64_t *ret, Error *error) {
    size_t length = strlen(text);
    uint64_t span = 0;
    time_t seconds;

    if (parse_calendar(text, (time_t) (now / USEC_PER_SEC), &seconds)) {
        *ret = (uint64_t) MAX(seconds, 0) * USEC_PER_SEC;
        return 0;
    }
    if (text[0] == '@' && quantity_parse(QUANTITY_TIME, text + 1, ret, error) >= 0)
        return 0;

    AUTO_FREE char *relative = strndup(text, length > 4 && streq(text + length - 4, " ago") ? length - 4 : length);
    if (!relative)
        return error_oom(error);
    if (!streq(text, "now") && quantity_parse(QUANTITY_TIME, relative + (text[0] == '-'), &span, error) < 0)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.100s\" is not a time, such as 10min, today, 14:00 or \"2025-01-31 14:00\"", text);
    *ret = now - MIN(span, now);
    return 0;
}
