/* pool list and pool drop. */

#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"

int pools_drop(sd_bus *bus, Error *error) {
    int r = manager_call(bus, &(Call){.member = "DropPools", .repeatable = true}, NULL, error);

    /* Whoever may start no task has no pool, and nor has a cordond from before an upgrade. */
    return r < 0 && (error->kind == ERROR_ACCESS_DENIED || startswith(error->message, "Unknown method")) ? 0 : r;
}

int verb_pool_drop(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    return client_connect(&bus, error)
               ?: manager_call(bus, &(Call){.member = "DropPools", .repeatable = true}, NULL, error);
}

int verb_pool_list(const Arguments *arguments, Error *error) {
    json_auto_t *rows = json_pack("[[sssssss]]", "OWNER", "PROFILE", "ISOLATION", "IMAGE", "SIZE", "READY", "BUILDING");
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL;

    int r = client_connect(&bus, error) ?: manager_call(bus, &(Call){.member = "ListPools"}, &reply, error);
    if (r < 0)
        return r;

    for (size_t i = 0; i < json_array_size(json_array_get(reply, 0)); i++) {
        const char *owner, *profile, *isolation, *image;
        json_int_t uid, size, building;
        json_t *ready;

        if (json_unpack(json_array_get(json_array_get(reply, 0), i), "[sIsssIIo]", &owner, &uid, &profile, &isolation,
                        &image, &size, &building, &ready) < 0)
            return error_errno(error, EBADMSG, "cannot read the answer of cordond");

        json_auto_t *pool = arguments->json ? json_pack("{s:s,s:s,s:I,s:s,s:s,s:I,s:I,s:O}", "id", profile, "owner",
                                                        owner, "owner_uid", uid, "isolation", isolation, "image", image,
                                                        "size", size, "building", building, "ready", ready)
                                            : json_pack("[sssssss]", owner, profile, isolation, image,
                                                        quantity_format(QUANTITY_COUNT, (uint64_t) size).text,
                                                        quantity_format(QUANTITY_COUNT, json_array_size(ready)).text,
                                                        quantity_format(QUANTITY_COUNT, (uint64_t) building).text);
        if (json_array_append(rows, pool) < 0)
            return error_oom(error);
        if (arguments->json)
            print_json(pool);
    }
    if (!arguments->json)
        print_table(rows);
    return 0;
}
