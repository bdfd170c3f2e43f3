#include "trail/query.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

#include "audit/event.h"
#include "base/quantity.h"
#include "base/strv.h"
#include "base/text.h"
#include "policy/name.h"

#define ITEMS_MAX 64

typedef enum Kind {
    KIND_FLAG,
    KIND_NUMBER,
    KIND_LIST
} Kind;

static int check_event(const char *value, Error *error) {
    Spelling spelling = {.wrong = value};

    for (AuditEvent event = 0; event <= AUDIT_EVENT_COUNT; event++) {
        const char *name = event < AUDIT_EVENT_COUNT ? audit_events[event].name : "gap";

        if (streq(value, name))
            return 0;
        spelling_offer(&spelling, name);
    }
    return error_set(error, ERROR_INVALID_ARGUMENT, "unknown event \"%.100s\"; the nearest is \"%s\"", value,
                     spelling.nearest);
}

static int check_number(const char *value, Error *error) {
    if (isempty(value) || value[0] == '0' || value[strspn(value, DIGITS)])
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not a number from 1 up", value);
    return 0;
}

static const struct {
    const char *name;
    Kind kind;
    size_t offset;
    int (*check)(const char *value, Error *error);
} options[] = {
    {"SinceUSec", KIND_NUMBER, offsetof(Query, since)},
    {"UntilUSec", KIND_NUMBER, offsetof(Query, until)},
    {"Offset", KIND_NUMBER, offsetof(Query, offset)},
    {"Denied", KIND_FLAG, offsetof(Query, denied)},
    {"Follow", KIND_FLAG, offsetof(Query, follow)},
    {"Events", KIND_LIST, offsetof(Query, events), check_event},
    {"Agent", KIND_LIST, offsetof(Query, agents)},
    {"Owner", KIND_LIST, offsetof(Query, owners)},
    {"Labels", KIND_LIST, offsetof(Query, labels), label_check},
    {"Handle", KIND_LIST, offsetof(Query, handles), check_number},
    {"Process", KIND_LIST, offsetof(Query, processes), check_number},
    {"Host", KIND_LIST, offsetof(Query, hosts)},
};

Query query_new(const char *task, uid_t caller, uid_t viewer) {
    return (Query){.task = task, .caller = caller, .viewer = viewer, .until = UNLIMITED};
}

void query_done(Query *query) {
    for (size_t i = 0; i < ELEMENTSOF(options); i++)
        if (options[i].kind == KIND_LIST)
            strv_free(*(char ***) ((char *) query + options[i].offset));
}

static int add_item(char ***list, const char *value, Error *error) {
    if (strv_length(*list) >= ITEMS_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the list is longer than %d items", ITEMS_MAX);

    /* As a record would hold it. */
    AUTO_FREE char *escaped = text_escaped(value);
    return !escaped || strv_append(list, escaped) < 0 ? error_oom(error) : 0;
}

int query_set(Query *query, const char *name, const char *value, Error *error) {
    Spelling spelling = {.wrong = name};

    for (size_t i = 0; i < ELEMENTSOF(options); i++) {
        void *target = (char *) query + options[i].offset;
        uint64_t flag;

        spelling_offer(&spelling, options[i].name);
        if (!streq(name, options[i].name))
            continue;
        if (options[i].kind == KIND_NUMBER)
            return quantity_parse(QUANTITY_COUNT, value, target, error);
        if (options[i].kind == KIND_LIST)
            return (options[i].check ? options[i].check(value, error) : 0) ?: add_item(target, value, error);

        int r = quantity_parse(QUANTITY_BOOLEAN, value, &flag, error);
        if (r >= 0)
            *(bool *) target = flag;
        return r;
    }
    return error_set(error, ERROR_INVALID_ARGUMENT, "unknown option; the nearest valid one is %s", spelling.nearest);
}

int query_check(const Query *query, Error *error) {
    if (query->since > query->until)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the span of time ends before it begins");
    if (query->follow && query->until != UNLIMITED)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a trail that is followed cannot have an end time");
    if (query->machine && (!query->directory || query->follow))
        return error_set(error, ERROR_INVALID_ARGUMENT, "--machine needs --directory, and excludes --follow");
    if (!query->task && (query->handles || query->processes))
        return error_set(error, ERROR_INVALID_ARGUMENT, "commands and processes are numbered within a task: name one");
    return 0;
}

static bool allows(char *const *list, const char *value) {
    return !list || strv_contains(list, value);
}

bool query_wants_event(const Query *query, const char *event) {
    return allows(query->events, event);
}

bool query_covers(const Query *query, const json_t *record, uint64_t owner_uid) {
    uint64_t time = member_number(record, "time_usec");
    char uid[24];

    STRV_FOREACH (label, query->labels) {
        size_t length = strcspn(*label, "=");
        const char *value = json_string_value(json_object_getn(json_object_get(record, "labels"), *label, length));

        if (!value || !streq(value, *label + length + 1))
            return false;
    }
    snprintf(uid, sizeof(uid), "%" PRIu64, owner_uid);
    return time >= query->since && time <= query->until && allows(query->agents, member_text(record, "agent")) &&
           (allows(query->owners, member_text(record, "owner")) || allows(query->owners, uid));
}

bool query_selects(const Query *query, const json_t *record) {
    bool has_host = !query->hosts;

    STRV_FOREACH (host, query->hosts)
        has_host |= strcasecmp(*host, member_text(record, "host")) == 0;
    return has_host && (!query->denied || entry_is_denial(record)) &&
           allows(query->events, member_text(record, "event")) &&
           allows(query->handles, member_text(record, "handle")) &&
           allows(query->processes, member_text(record, "process"));
}
