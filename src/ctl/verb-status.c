/* status: from cordond while a task lives, and afterwards, in the same form, from its start and stop records. */

#include "client/client.h"
#include "client/output.h"
#include "ctl/feed.h"
#include "ctl/verbs.h"
#include "report/description.h"
#include "unit/timeline.h"

static int describe_from_journal(const char *name, json_t **ret, Error *error) {
    json_auto_t *task = description_new(), *bounds = json_pack("{s:[ss]}", "Events", "start", "stop");
    AUTO(feed_freep) Feed *feed = NULL;

    int r = task && bounds ? feed_open(name, bounds, NULL, &feed, error) : error_oom(error);
    while (r >= 0) {
        json_auto_t *record = NULL;

        r = feed_next(feed, &record, error);
        if (r == 0) {
            *ret = json_incref(task);
            return 0;
        }
        if (r > 0 && description_apply(task, record) < 0)
            r = error_oom(error);
    }
    return r;
}

static void print_item(const char *title, const char *value) {
    if (!isempty(value))
        print_line("%12s: %s", title, value);
}

static void print_usage(const json_t *task) {
    for (const UsageInfo *usage = usage_info; usage->key; usage++) {
        const LimitInfo *limit = &limit_info[usage->limit];
        uint64_t used = member_number(json_object_get(task, "usage"), usage->key);

        if (json_object_get(task, limit->name))
            print_line("%12s: %-9s (%s=%s)", usage->title,
                       used == UNLIMITED ? "-" : quantity_format_rounded(usage->quantity, used).text, limit->key,
                       quantity_format(limit->quantity, member_number(task, limit->name)).text);
    }
}

static void print_startup(const json_t *task) {
    const json_t *steps = json_object_get(task, "startup");
    uint64_t total = 0;

    for (StartStep step = 0; steps && step < STEP_COUNT; step++)
        total = saturating_add(total, member_number(steps, start_steps[step].key));
    if (total == 0)
        return;
    print_line("%12s: %s%s", "Start-up", quantity_format_rounded(QUANTITY_TIME, total).text,
               json_is_true(json_object_get(task, "warm")) ? ", spent ahead in a pool" : "");
    for (StartStep step = 0; step < STEP_COUNT; step++) {
        double usec = (double) member_number(steps, start_steps[step].key);

        print_line("%12s  %-8s %7.1fms %3.0f%%", "", start_steps[step].name, usec / 1000, 100 * usec / (double) total);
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
    print_startup(task);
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
