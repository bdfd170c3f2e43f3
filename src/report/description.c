#include "report/description.h"

#include "base/text.h"
#include "trail/json.h"
#include "unit/timeline.h"

const UsageInfo usage_info[] = {
    {"runtime_usec", "Run time", QUANTITY_TIME, LIMIT_RUNTIME},
    {"cpu_usec", "CPU time", QUANTITY_TIME, LIMIT_CPU},
    {"memory_current", "Memory", QUANTITY_SIZE, LIMIT_MEMORY},
    {"memory_peak", "Peak memory", QUANTITY_SIZE, LIMIT_MEMORY},
    {"tasks_current", "Processes", QUANTITY_COUNT, LIMIT_PROCESSES},
    {"scratch_used", "Disk", QUANTITY_SIZE, LIMIT_SCRATCH},
    {"snapshot_used", "Snapshots", QUANTITY_SIZE, LIMIT_SNAPSHOTS},
    {"io_read_bytes", "Disk reads", QUANTITY_SIZE, LIMIT_READ_BANDWIDTH},
    {"io_write_bytes", "Disk writes", QUANTITY_SIZE, LIMIT_WRITE_BANDWIDTH},
    {"commands", "Commands", QUANTITY_COUNT, LIMIT_COMMANDS},
    {0},
};

/* These two leave out what the record lacks. */
static int copy_text(json_t *to, const json_t *record, const char *key) {
    json_t *value = json_object_get(record, key);

    return value ? json_object_set(to, key, value) : 0;
}

static int copy_number(json_t *to, const json_t *record, const char *key) {
    const char *text = member_text(record, key);

    if (isempty(text))
        return 0;
    return json_object_set_new(to, key, json_quantity(strspn(text, DIGITS) ? strtoull(text, NULL, 10) : UNLIMITED));
}

static int copy_startup(json_t *task, const json_t *record) {
    json_auto_t *steps = json_object();
    int r = 0;

    for (StartStep step = 0; step < STEP_COUNT; step++) {
        const char *text = member_text(record, start_steps[step].field);

        if (!isempty(text))
            r |= json_object_set_new(steps, start_steps[step].key, json_quantity(strtoull(text, NULL, 10)));
    }
    return json_object_size(steps) > 0 ? r | json_object_set(task, "startup", steps) : r;
}

json_t *description_new(void) {
    return json_pack("{s:s,s:s,s:s,s:s,s:{}}", "id", "", "name", "", "state", "ended", "result", "unknown", "usage");
}

int description_apply(json_t *task, const json_t *record) {
    static const char *const identity[] = {"id", "name", "owner", "agent", "profile", "isolation", "image", "labels"};
    bool starts = streq(member_text(record, "event"), "start");
    int r = 0;

    if (!starts && !streq(member_text(record, "event"), "stop"))
        return 0;
    for (size_t i = 0; i < ELEMENTSOF(identity); i++)
        r |= copy_text(task, record, identity[i]);
    r |= copy_number(task, record, "owner_uid");
    r |= json_object_set_new(task, "unit", json_sprintf("cordon-task-%s.service", member_text(record, "id")));
    r |= json_object_set(task, starts ? "start_usec" : "stop_usec", json_object_get(record, "time_usec"));

    if (starts) {
        for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
            r |= copy_number(task, record, limit_info[limit].name);
        return r | json_object_set_new(task, "warm", json_boolean(streq(member_text(record, "warm"), "1")));
    }
    for (const UsageInfo *usage = usage_info; usage->key; usage++)
        r |= copy_number(json_object_get(task, "usage"), record, usage->key);
    return r | copy_startup(task, record) | copy_text(task, record, "result");
}
