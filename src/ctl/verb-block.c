/* block, unblock and blocks. */

#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"

static int change(const char *member, const Arguments *arguments, const json_t *options, json_t **ret, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    const Call call = {.member = member,
                       .text = arguments->agent ? "agent" : "owner",
                       .second_text = arguments->agent ?: arguments->owner,
                       .options = options};

    if (!arguments->agent == !arguments->owner)
        return error_set(error, ERROR_INVALID_ARGUMENT, "give either --agent NAME or --owner USER");
    return argument_check_text("the name", call.second_text, error)
               ?: client_connect(&bus, error) ?: manager_call(bus, &call, ret, error);
}

int verb_block(const Arguments *arguments, Error *error) {
    return change("Block", arguments, arguments->command_options, NULL, error);
}

int verb_unblock(const Arguments *arguments, Error *error) {
    json_auto_t *reply = NULL;

    int r = change("Unblock", arguments, NULL, &reply, error);
    if (r >= 0 && !json_is_true(json_array_get(reply, 0)))
        say("%s was not blocked", arguments->agent ?: arguments->owner);
    return r;
}

int verb_blocks(const Arguments *arguments, Error *error) {
    json_auto_t *reply = NULL, *rows = json_pack("[[sssss]]", "KIND", "NAME", "BY", "SINCE", "REASON");
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    int r = client_connect(&bus, error) ?: manager_call(bus, &(Call){.member = "ListBlocks"}, &reply, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < json_array_size(json_array_get(reply, 0)); i++) {
        const char *kind, *name, *by, *reason;
        json_int_t since;

        if (json_unpack(json_array_get(json_array_get(reply, 0), i), "[sssIs]", &kind, &name, &by, &since, &reason) < 0)
            return error_errno(error, EBADMSG, "cannot read the answer of cordond");

        json_auto_t *block = arguments->json
                                 ? json_pack("{s:s,s:s,s:s,s:I,s:s}", "id", name, "kind", kind, "by", by, "since_usec",
                                             since, "reason", reason)
                                 : json_pack("[sssss]", kind, name, by,
                                             since > 0 ? timestamp_format((uint64_t) since).text : "", reason);
        if (json_array_append(rows, block) < 0)
            return error_oom(error);
        if (arguments->json)
            print_json(block);
    }
    if (!arguments->json)
        print_table(rows);
    return 0;
}
