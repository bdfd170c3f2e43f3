/* status: from cordond while a task lives, and afterwards, in the same form, from its start and stop records. */

#include "base/text.h"
#include "ctl/client.h"
#include "ctl/output.h"
#include "ctl/trail.h"
#include "ctl/verbs.h"
#include "policy/limit.h"

/* The keys of the Usage property, each with the limit that bounds it. */
static const struct {
    const char *key, *title;
    Quantity quantity;
    Limit limit;
} usages[] = {
    {"runtime_usec", "Run time", QUANTITY_TIME, LIMIT_RUNTIME},
    {"cpu_usec", "CPU time", QUANTITY_TIME, LIMIT_CPU},
    {"memory_current", "Memory", QUANTITY_SIZE, LIMIT_MEMORY},
    {"memory_peak", "Peak memory", QUANTITY_SIZE, LIMIT_MEMORY},
    {"tasks_current", "Processes", QUANTITY_COUNT, LIMIT_PROCESSES},
    {"scratch_used", "Disk", QUANTITY_SIZE, LIMIT_SCRATCH},
    {"io_read_bytes", "Disk reads", QUANTITY_SIZE, LIMIT_READ_BANDWIDTH},
    {"io_write_bytes", "Disk writes", QUANTITY_SIZE, LIMIT_WRITE_BANDWIDTH},
    {"commands", "Commands", QUANTITY_COUNT, LIMIT_COMMANDS},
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

static int apply_record(json_t *task, const json_t *record) {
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
        return r;
    }
    for (size_t i = 0; i < ELEMENTSOF(usages); i++)
        r |= copy_number(json_object_get(task, "usage"), record, usages[i].key);
    return r | copy_text(task, record, "result");
}

static int describe_from_journal(const char *name, json_t **ret, Error *error) {
    json_auto_t *task =
        json_pack("{s:s,s:s,s:s,s:s,s:{}}", "id", "", "name", "", "state", "ended", "result", "unknown", "usage");
    AUTO(trail_freep) Trail *trail = NULL;

    int r = task ? trail_open(name, 0, &trail, error) : error_oom(error);
    while (r >= 0) {
        json_auto_t *record = NULL;

        r = trail_next(trail, &record, error);
        if (r == 0) {
            *ret = json_incref(task);
            return 0;
        }
        if (r > 0 && apply_record(task, record) < 0)
            r = error_oom(error);
    }
    return r;
}

static void print_item(const char *title, const char *value) {
    if (!isempty(value))
        print_line("%12s: %s", title, value);
}

static void print_usage(const json_t *task) {
    for (size_t i = 0; i < ELEMENTSOF(usages); i++) {
        const LimitInfo *limit = &limit_info[usages[i].limit];
        uint64_t used = member_number(json_object_get(task, "usage"), usages[i].key);

        if (json_object_get(task, limit->name))
            print_line("%12s: %-9s (%s=%s)", usages[i].title,
                       used == UNLIMITED ? "-" : quantity_format_rounded(usages[i].quantity, used).text, limit->key,
                       quantity_format(limit->quantity, member_number(task, limit->name)).text);
    }
}

static void print_task(const json_t *task) {
    static const char *const items[][2] = {
        {"Task", "id"},     {"Name", "name"},   {"State", "state"},     {"Result", "result"},
        {"Owner", "owner"}, {"Agent", "agent"}, {"Profile", "profile"}, {"Isolation", "isolation"},
        {"Image", "image"}, {"Unit", "unit"},
    };
    const char *key;
    json_t *value;

    for (size_t i = 0; i < ELEMENTSOF(items); i++)
        print_item(items[i][0], member_text(task, items[i][1]));
    json_object_foreach(json_object_get(task, "labels"), key, value)
        print_line("%12s: %s=%s", "Label", key, json_string_value(value) ?: "");
    if (json_object_get(task, "start_usec"))
        print_item("Started", timestamp_format(member_number(task, "start_usec")).text);
    if (json_object_get(task, "stop_usec"))
        print_item("Stopped", timestamp_format(member_number(task, "stop_usec")).text);
    print_usage(task);
}

int verb_status(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *description = NULL;
    Task task;

    int r = client_connect(&bus, error);
    if (r >= 0)
        r = task_find(bus, arguments->operands[0], &task, error);
    if (r >= 0)
        r = task_describe(&task, &description, error);
    if (r < 0 && task_is_gone(error))
        r = describe_from_journal(arguments->operands[0], &description, error);
    if (r < 0)
        return r;

    if (arguments->json)
        print_json(description);
    else
        print_task(description);
    return 0;
}
