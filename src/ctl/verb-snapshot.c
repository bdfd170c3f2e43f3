/* snapshot, snapshots, rollback and fork. */

#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"

/* Calls a method of the task that the first operand names. */
static int call_task(const Arguments *arguments, const Call *call, json_t **ret, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    Task task;

    return (call->text ? argument_check_text("the name", call->text, error) : 0)
               ?: client_connect(&bus, error)
               ?: task_find(bus, arguments->operands[0], &task, error)
               ?: task_call(&task, call, ret, error);
}

static void print_snapshot_as_json(const json_t *snapshot) {
    json_auto_t *object = json_pack("{ss so so}", "id", member_text(snapshot, "name"), "size",
                                    json_quantity(member_number(snapshot, "size")), "created_usec",
                                    json_quantity(member_number(snapshot, "created_usec")));

    print_json(object);
}

int verb_snapshot(const Arguments *arguments, Error *error) {
    Call call = {.member = "Snapshot", .text = arguments->operands[1], .options = arguments->command_options};
    json_auto_t *reply = NULL;

    if (arguments->remove)
        return call_task(arguments, &(Call){.member = "RemoveSnapshot", .text = call.text}, NULL, error);
    int r = call_task(arguments, &call, &reply, error);
    if (r >= 0 && arguments->json)
        print_snapshot_as_json(json_array_get(reply, 0));
    return r;
}

int verb_snapshots(const Arguments *arguments, Error *error) {
    json_auto_t *reply = NULL, *rows = json_pack("[[sss]]", "NAME", "SIZE", "TAKEN");

    int r = call_task(arguments, &(Call){.member = "ListSnapshots", .repeatable = true}, &reply, error);
    if (r < 0)
        return r;

    const json_t *snapshots = json_array_get(reply, 0);
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const json_t *snapshot = json_array_get(snapshots, i);

        if (arguments->json)
            print_snapshot_as_json(snapshot);
        else if (json_array_append_new(
                     rows, json_pack("[sss]", member_text(snapshot, "name"),
                                     quantity_format_rounded(QUANTITY_SIZE, member_number(snapshot, "size")).text,
                                     timestamp_format(member_number(snapshot, "created_usec")).text)) < 0)
            return error_oom(error);
    }
    if (!arguments->json)
        print_table(rows);
    return 0;
}

int verb_rollback(const Arguments *arguments, Error *error) {
    Call call = {.member = "Rollback", .text = arguments->operands[1], .options = arguments->command_options};

    return call_task(arguments, &call, NULL, error);
}

int verb_fork(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL, *description = NULL;
    Task task;

    int r = client_connect(&bus, error)
                ?: task_find(bus, arguments->operands[0], &task, error)
                ?: task_call(&task, &(Call){.member = "Fork", .options = arguments->command_options}, &reply, error);
    if (r < 0)
        return r;

    task = task_at(bus, json_string_value(json_array_get(reply, 0)), json_string_value(json_array_get(reply, 1)));
    if (!arguments->json)
        print_line("%s", task.id);
    else if ((r = task_describe(&task, &description, error)) >= 0)
        print_json(description);
    return r;
}
