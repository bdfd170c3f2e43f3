/* The volume verbs. */

#include <pwd.h>
#include <stdio.h>

#include "base/text.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"
#include "policy/name.h"

static int call_on_volume(const char *member, const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    Call call = {.member = member, .text = arguments->operands[0], .options = arguments->command_options};

    return name_check("volume name", call.text, error) ?: client_connect(&bus, error)
                                                       ?: manager_call(bus, &call, NULL, error);
}

int verb_volume_create(const Arguments *arguments, Error *error) {
    return call_on_volume("CreateVolume", arguments, error);
}

int verb_volume_remove(const Arguments *arguments, Error *error) {
    const char *owner = arguments->owner;

    if (owner) {
        const struct passwd *user = getpwnam(owner);

        if (!user && owner[strspn(owner, DIGITS)])
            return error_set(error, ERROR_INVALID_ARGUMENT, "there is no user \"%.100s\"", owner);
        if (json_object_set_new(arguments->command_options, "OwnerUID",
                                user ? json_integer(user->pw_uid) : json_string(owner)) < 0)
            return error_oom(error);
    }
    return call_on_volume("RemoveVolume", arguments, error);
}

static json_t *describe(const json_t *entry) {
    json_t *uid = json_array_get(entry, 1);
    const struct passwd *user = getpwuid((uid_t) json_integer_value(uid));
    QuantityText number = quantity_format(QUANTITY_COUNT, (uint64_t) json_integer_value(uid));

    return json_pack("{s:O,s:o,s:O,s:O,s:O,s:O}", "id", json_array_get(entry, 0), "owner",
                     json_text(user ? user->pw_name : number.text), "owner_uid", uid, "size", json_array_get(entry, 2),
                     "created_usec", json_array_get(entry, 3), "tasks", json_array_get(entry, 4));
}

static json_t *row_of(const json_t *volume) {
    const json_t *tasks = json_object_get(volume, "tasks");
    char users[64] = "-";

    if (json_array_size(tasks) == 1)
        snprintf(users, sizeof(users), "%s", json_string_value(json_array_get(tasks, 0)));
    else if (json_array_size(tasks) > 1)
        snprintf(users, sizeof(users), "%zu readers", json_array_size(tasks));
    return json_pack("[sssss]", member_text(volume, "id"), member_text(volume, "owner"),
                     quantity_format(QUANTITY_SIZE, member_number(volume, "size")).text,
                     timestamp_format(member_number(volume, "created_usec")).text, users);
}

int verb_volume_list(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL, *rows = json_pack("[[sssss]]", "NAME", "OWNER", "SIZE", "CREATED", "USED BY");

    int r = client_connect(&bus, error) ?: manager_call(bus, &(Call){.member = "ListVolumes"}, &reply, error);
    if (r < 0)
        return r;

    const json_t *entries = json_array_get(reply, 0);
    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_auto_t *volume = describe(json_array_get(entries, i));

        if (!volume || json_array_append_new(rows, row_of(volume)) < 0)
            return error_oom(error);
        if (arguments->json)
            print_json(volume);
    }
    if (!arguments->json)
        print_table(rows);
    return 0;
}
