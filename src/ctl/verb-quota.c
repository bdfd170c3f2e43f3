/* quota: what each owner, and the host, uses and may use. */

#include "client/client.h"
#include "client/output.h"
#include "ctl/verbs.h"

static const struct {
    const char *key, *title;
    Quantity quantity;
} columns[] = {
    {"running", "TASKS", QUANTITY_COUNT},       {"waiting", "WAITING", QUANTITY_COUNT},
    {"memory", "MEMORY", QUANTITY_SIZE},        {"memory_commit", "PROMISED", QUANTITY_SIZE},
    {"tasks", "PROCESSES", QUANTITY_COUNT},     {"scratch", "SCRATCH", QUANTITY_SIZE},
    {"dynamic_users", "USERS", QUANTITY_COUNT}, {"cpu", "CPU", QUANTITY_PERCENT},
};

/* "USED/LIMIT", or whichever of the two there is. */
static json_t *cell(Quantity quantity, uint64_t used, uint64_t limit) {
    if (used == UNLIMITED && limit == UNLIMITED)
        return json_string("-");
    return json_sprintf("%s%s%s", used == UNLIMITED ? "" : quantity_format_rounded(quantity, used).text,
                        used == UNLIMITED || limit == UNLIMITED ? "" : "/",
                        limit == UNLIMITED ? "" : quantity_format_rounded(quantity, limit).text);
}

static int add_row(json_t *rows, const char *owner, const json_t *limits, const json_t *usage) {
    json_auto_t *row = json_pack("[s]", owner);
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(columns); i++)
        r |= json_array_append_new(row, limits ? cell(columns[i].quantity, member_number(usage, columns[i].key),
                                                      member_number(limits, columns[i].key))
                                               : json_string(columns[i].title));
    return r | json_array_append(rows, row);
}

int verb_quota(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL, *rows = json_array();

    int r = client_connect(&bus, error) ?: manager_call(bus, &(Call){.member = "ListQuotas"}, &reply, error);
    if (r < 0)
        return r;

    const json_t *quotas = json_array_get(reply, 0);
    r = add_row(rows, "OWNER", NULL, NULL);
    for (size_t i = 0; i < json_array_size(quotas) && r >= 0; i++) {
        json_t *uid, *limits, *usage;
        const char *owner;

        if (json_unpack(json_array_get(quotas, i), "[sooo]", &owner, &uid, &limits, &usage) < 0)
            return error_errno(error, EBADMSG, "cannot read the answer of cordond");

        const char *id = isempty(owner) ? "(host)" : owner;
        json_auto_t *object = json_pack("{s:s,s:O,s:O,s:O}", "id", id, "owner_uid", isempty(owner) ? json_null() : uid,
                                        "limits", limits, "usage", usage);
        r = object ? add_row(rows, id, limits, usage) : -ENOMEM;
        if (r >= 0 && arguments->json)
            print_json(object);
    }
    if (r >= 0 && !arguments->json)
        print_table(rows);
    return r < 0 ? error_oom(error) : 0;
}
