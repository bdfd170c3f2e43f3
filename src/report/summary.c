#include "report/summary.h"

#include "base/text.h"
#include "report/description.h"
#include "trail/entry.h"

#define NOTES_MAX 8

Summary summary_new(void) {
    static const char *const lists[] = {"denials",   "limit_hits", "losses",  "commands",  "files",
                                        "transfers", "hosts",      "secrets", "approvals", "others"};
    Summary summary = {description_new(), json_object(), json_object()};

    summary.failed = !summary.indexes || !summary.processes || !member_object(summary.report, "events") ||
                     !member_object(summary.report, "omitted");
    for (size_t i = 0; i < ELEMENTSOF(lists); i++)
        summary.failed |= json_object_set_new(summary.report, lists[i], json_array()) < 0;
    return summary;
}

void summary_done(Summary *summary) {
    json_decref(summary->report);
    json_decref(summary->indexes);
    json_decref(summary->processes);
}

static json_t *clipped(const char *text) {
    size_t size = strnlen(text, SUMMARY_TEXT_MAX);

    if (!text[size])
        return json_string(text);
    return json_sprintf("%.*s…", (int) (size - text_incomplete_tail(text, size)), text);
}

static void set(Summary *summary, json_t *item, const char *key, json_t *value) {
    if (item)
        summary->failed |= json_object_set_new(item, key, value) < 0;
    else
        json_decref(value);
}

void summary_copy_text(Summary *summary, json_t *item, const json_t *record, const char *key) {
    if (json_object_get(record, key))
        set(summary, item, key, clipped(member_text(record, key)));
}

void summary_copy_number(Summary *summary, json_t *item, const json_t *record, const char *key) {
    if (json_object_get(record, key))
        set(summary, item, key, json_quantity(member_count(record, key, UNLIMITED)));
}

void summary_count(Summary *summary, json_t *item, const char *key, uint64_t amount) {
    summary->failed |= item && member_add(item, key, amount) < 0;
}

void summary_note(Summary *summary, json_t *item, const char *key, const char *text) {
    if (!item || isempty(text))
        return;
    if (!json_object_get(item, key))
        set(summary, item, key, json_array());

    json_t *list = json_object_get(item, key);
    json_auto_t *value = json_array_size(list) < NOTES_MAX ? clipped(text) : NULL;
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return;
    summary->failed |= value && json_array_append(list, value) < 0;
}

json_t *summary_item(Summary *summary, const char *list, const char *key, const json_t *record) {
    json_t *index = member_object(summary->indexes, list), *item = json_object_get(index, key);
    uint64_t count = member_count(record, "count", 1);
    json_t *time = json_object_get(record, "time_usec");

    if (!item && json_object_size(index) >= SUMMARY_ITEMS_MAX) {
        summary_count(summary, json_object_get(summary->report, "omitted"), list, count);
        return NULL;
    }
    if (!item && (json_object_set_new(index, key, item = json_pack("{s:O?}", "first_usec", time)) < 0 ||
                  json_array_append(json_object_get(summary->report, list), item) < 0)) {
        summary->failed = true;
        return NULL;
    }
    set(summary, item, "last_usec", json_incref(time) ?: json_null());
    summary_count(summary, item, "count", count);
    return item;
}

/* The item for the records that agree in these members, which it gets. They end with NULL. */
static json_t *fold(Summary *summary, const char *list, const json_t *record, const char *const *members) {
    AUTO(buffer_done) Buffer key = {0};

    for (const char *const *member = members; *member; member++)
        buffer_printf(&key, "%s\n", member_text(record, *member));
    summary->failed |= key.failed;

    json_t *item = summary_item(summary, list, buffer_data(&key), record);
    for (const char *const *member = members; *member; member++)
        summary_copy_text(summary, item, record, *member);
    return item;
}
#define FOLD(summary, list, record, ...) fold(summary, list, record, (const char *const[]){__VA_ARGS__, NULL})

static void note_program(Summary *summary, json_t *item, const json_t *record) {
    const json_t *node = json_object_get(summary->processes, member_text(record, "process"));

    summary_note(summary, item, "programs", member_text(node, "program"));
}

static void add_denial(Summary *summary, const json_t *record) {
    json_t *item = FOLD(summary, "denials", record, "event", "method", "scheme", "host", "port", "path", "syscall",
                        "secret", "note", "rule");

    summary_copy_text(summary, item, record, "message");
    note_program(summary, item, record);
}

static void add_stop(Summary *summary, const json_t *record) {
    summary_copy_text(summary, summary->report, record, "message");
}

static void add_limit(Summary *summary, const json_t *record) {
    summary_copy_text(summary, FOLD(summary, "limit_hits", record, "limit"), record, "message");
}

static void add_loss(Summary *summary, const json_t *record) {
    json_t *item = FOLD(summary, "losses", record, "event", "reason", "writer");

    summary_count(summary, item, "unknown", member_count(record, "count", 0) == 0);
}

static void add_file(Summary *summary, const json_t *record) {
    json_t *item = FOLD(summary, "files", record, "path");

    summary_note(summary, item, "operations", member_text(record, "operation"));
    summary_copy_text(summary, item, record, "target");
    note_program(summary, item, record);
}

static void add_transfer(Summary *summary, const json_t *record) {
    json_t *item = FOLD(summary, "transfers", record, "operation", "path", "caller", "result");

    summary_count(summary, item, "bytes", member_count(record, "bytes", 0));
}

/* A connection that lasts has two records, and only its last has the bytes. */
static void add_contact(Summary *summary, const json_t *record) {
    if (!member_is(record, "verdict", "allow"))
        return;

    json_t *item = FOLD(summary, "hosts", record, "host", "port");
    bool is_request = member_is(record, "event", "http");
    summary_count(summary, item, "connections", !is_request && !member_is(record, "result", "open"));
    summary_count(summary, item, "unreachable", member_is(record, "result", "unreachable"));
    summary_count(summary, item, "requests", is_request);
    summary_count(summary, item, "bytes_sent", member_count(record, "bytes_sent", 0));
    summary_count(summary, item, "bytes_received", member_count(record, "bytes_received", 0));
    note_program(summary, item, record);
}

static void add_secret(Summary *summary, const json_t *record) {
    json_t *item = FOLD(summary, "secrets", record, "secret");
    bool sent = member_is(record, "result", "sent");

    summary_count(summary, item, "uses", sent);
    summary_count(summary, item, "refusals", member_is(record, "verdict", "deny"));
    summary_note(summary, item, sent ? "hosts" : "changes", member_text(record, sent ? "host" : "result"));
}

static void add_approval(Summary *summary, const json_t *record) {
    static const char *const members[] = {"method", "scheme",  "host",   "port",  "path",
                                          "note",   "verdict", "result", "reason"};
    json_t *item = FOLD(summary, "approvals", record, "request");

    for (size_t i = 0; i < ELEMENTSOF(members); i++)
        summary_copy_text(summary, item, record, members[i]);
    /* Before that, the caller is who asks. */
    if (!member_is(record, "verdict", "ask"))
        summary_copy_text(summary, item, record, "caller");
}

void summary_add(Summary *summary, const json_t *record) {
    /* The events with no handler are only counted, unless they are denials. Those with no row are "others". */
    static const struct {
        const char *event;
        SummaryHandler *add;
    } handlers[] = {
        {"file", add_file},
        {"exec", tree_add_exec},
        {"exec-exit", tree_end_exec},
        {"command", tree_add_command},
        {"command-exit", tree_end_command},
        {"transfer", add_transfer},
        {"connect", add_contact},
        {"http", add_contact},
        {"secret", add_secret},
        {"approval", add_approval},
        {"limit", add_limit},
        {"lost", add_loss},
        {"gap", add_loss},
        {"gate-exit", add_loss},
        {"stop", add_stop},
        {"start"},
        {"dns"},
        {"syscall"},
        {"output"},
        {"recording"},
    };
    size_t i = 0;

    summary->failed |= description_apply(summary->report, record) < 0;
    if (member_is(record, "event", "start"))
        summary_copy_text(summary, summary->report, record, "audit");
    summary_count(summary, json_object_get(summary->report, "events"), member_text(record, "event"), 1);
    if (entry_is_denial(record))
        add_denial(summary, record);

    while (i < ELEMENTSOF(handlers) && !member_is(record, "event", handlers[i].event))
        i++;
    if (i == ELEMENTSOF(handlers))
        (void) FOLD(summary, "others", record, "event", "message");
    else if (handlers[i].add)
        handlers[i].add(summary, record);
}
