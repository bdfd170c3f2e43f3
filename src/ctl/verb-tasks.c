/* The verbs that take several tasks, or a filter: list, stop, freeze and thaw. Trouble with one task is reported, and
 * does not keep the others from being handled. */

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "base/strv.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"

/* Below dbus-daemon's limit on a connection's pending replies. */
#define CALLS_IN_FLIGHT_MAX 64

typedef struct Selection Selection;

typedef struct Selected {
    Selection *selection;
    Task task;
    json_t *description; /* if it was needed */
} Selected;

struct Selection {
    sd_bus *bus;
    Selected *items;
    size_t count, in_flight;
    bool gone_is_fine, failed;
};

static void selection_done(Selection *selection) {
    for (size_t i = 0; i < selection->count; i++)
        json_decref(selection->items[i].description);
    free(selection->items);
    sd_bus_flush_close_unref(selection->bus);
}

static void selected_fail(const Selected *item, const Error *error) {
    if (item->selection->gone_is_fine && task_is_gone(error))
        return;
    say("%s: %s", item->task.id, error->message);
    item->selection->failed = true;
}

static bool narrows(const Arguments *arguments) {
    return arguments->agent || arguments->owner || arguments->labels;
}

static bool passes_filter(const json_t *task, const Arguments *arguments) {
    char uid[24];

    snprintf(uid, sizeof(uid), "%" PRIu64, member_number(task, "owner_uid"));
    if (arguments->agent && !streq(arguments->agent, member_text(task, "agent")))
        return false;
    if (arguments->owner && !streq(arguments->owner, member_text(task, "owner")) && !streq(arguments->owner, uid))
        return false;

    STRV_FOREACH (label, arguments->labels) {
        size_t length = strcspn(*label, "=");
        const char *value = json_string_value(json_object_getn(json_object_get(task, "labels"), *label, length));

        if (!value || !streq(value, *label + length + 1))
            return false;
    }
    return true;
}

static int select_by_filter(Selection *selection, const Arguments *arguments, bool describe, Error *error) {
    json_auto_t *reply = NULL;

    int r = manager_call(selection->bus, &(Call){.member = "ListTasks"}, &reply, error);
    if (r < 0)
        return r;

    const json_t *rows = json_array_get(reply, 0);
    selection->gone_is_fine = true;
    selection->items = calloc(json_array_size(rows) + 1, sizeof(Selected));
    if (!selection->items)
        return error_oom(error);

    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        Selected item = {selection, task_at(selection->bus, json_string_value(json_array_get(row, 0)),
                                            json_string_value(json_array_get(row, 5)))};

        if ((describe || narrows(arguments)) && task_describe(&item.task, &item.description, error) < 0)
            selected_fail(&item, error);
        else if (passes_filter(item.description, arguments))
            selection->items[selection->count++] = item;
        else
            json_decref(item.description);
    }
    return 0;
}

static int select_by_name(Selection *selection, char *const *names, Error *error) {
    selection->items = calloc(strv_length(names), sizeof(Selected));
    if (!selection->items)
        return error_oom(error);

    STRV_FOREACH (name, names) {
        Selected item = {selection};

        int r = task_find(selection->bus, *name, &item.task, error);
        if (r >= 0)
            selection->items[selection->count++] = item;
        else if (r == -EDAEMON || error->kind == ERROR_ACCESS_DENIED)
            return r;
        else {
            say("%s", error->message);
            selection->failed = true;
        }
    }
    return 0;
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    Selected *item = userdata;
    Error error;

    item->selection->in_flight--;
    if (client_read_reply(reply, NULL, &error) < 0)
        selected_fail(item, &error);
    return 0;
}

/* All at once, since a stop takes as long as the kernel needs to take the task apart. */
static int call_on_each(Selection *selection, const char *member, Error *error) {
    for (size_t next = 0; next < selection->count || selection->in_flight > 0;) {
        int r;

        if (next < selection->count && selection->in_flight < CALLS_IN_FLIGHT_MAX) {
            Selected *item = &selection->items[next++];

            r = task_call_async(&item->task, &(Call){.member = member}, on_reply, item, error);
            if (r < 0)
                return r;
            selection->in_flight++;
        } else if ((r = sd_bus_process(selection->bus, NULL) ?: sd_bus_wait(selection->bus, UINT64_MAX)) < 0)
            return error_errno(error, r, "cannot wait for cordond");
    }
    return 0;
}

static int act(const Arguments *arguments, const char *member, Error *error) {
    AUTO(selection_done) Selection selection = {.gone_is_fine = streq(member, "Stop")};
    bool filtered = narrows(arguments) || arguments->all;

    if (filtered == (arguments->operands[0] != NULL))
        return error_set(error, ERROR_INVALID_ARGUMENT, "give either tasks, or --agent, --owner, --label or --all");

    int r = client_connect(&selection.bus, error);
    if (r >= 0)
        r = filtered ? select_by_filter(&selection, arguments, false, error)
                     : select_by_name(&selection, arguments->operands, error);
    if (r >= 0)
        r = call_on_each(&selection, member, error);
    if (r >= 0 && arguments->all && !narrows(arguments) && streq(member, "Stop"))
        r = pools_drop(selection.bus, error);
    return r < 0 ? r : selection.failed ? EXIT_CORDON : 0;
}

int verb_stop(const Arguments *arguments, Error *error) {
    return act(arguments, "Stop", error);
}

int verb_freeze(const Arguments *arguments, Error *error) {
    return act(arguments, "Freeze", error);
}

int verb_thaw(const Arguments *arguments, Error *error) {
    return act(arguments, "Thaw", error);
}

int tasks_describe(sd_bus *bus, const Arguments *arguments, json_t **ret, Error *error) {
    AUTO(selection_done) Selection selection = {bus};
    json_auto_t *tasks = json_array();

    int r = select_by_filter(&selection, arguments, true, error);
    selection.bus = NULL;
    for (size_t i = 0; i < selection.count && r >= 0; i++)
        if (json_array_append(tasks, selection.items[i].description) < 0)
            r = error_oom(error);
    if (r >= 0)
        *ret = json_incref(tasks);
    return r;
}

static json_t *table_row(const json_t *task) {
    const json_t *usage = json_object_get(task, "usage");

    return json_pack("[ssssssss]", member_text(task, "id"), member_text(task, "name"), member_text(task, "state"),
                     member_text(task, "owner"), member_text(task, "agent"), member_text(task, "profile"),
                     quantity_format_rounded(QUANTITY_TIME, member_number(usage, "runtime_usec")).text,
                     quantity_format_rounded(QUANTITY_SIZE, member_number(usage, "memory_current")).text);
}

int verb_list(const Arguments *arguments, Error *error) {
    json_auto_t *rows = json_pack("[[ssssssss]]", "ID", "NAME", "STATE", "OWNER", "AGENT", "PROFILE", "AGE", "MEMORY");
    AUTO(selection_done) Selection selection = {0};

    int r = client_connect(&selection.bus, error) ?: select_by_filter(&selection, arguments, true, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < selection.count; i++)
        if (arguments->json)
            print_json(selection.items[i].description);
        else if (json_array_append_new(rows, table_row(selection.items[i].description)) < 0)
            return error_oom(error);
    if (!arguments->json)
        print_table(rows);
    return selection.failed ? EXIT_CORDON : 0;
}
