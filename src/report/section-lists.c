/* The sections that are a row for each item of a list. */

#include <inttypes.h>

#include "report/description.h"
#include "report/section.h"

static void append_times(Buffer *buffer, const json_t *item) {
    buffer_printf(buffer, "%" PRIu64 "×", member_count(item, "count", 0));
}

static void append_size(Buffer *buffer, const char *before, uint64_t size) {
    buffer_printf(buffer, "%s%s", before, quantity_format_rounded(QUANTITY_SIZE, size).text);
}

/* What a record was about: a URL, a host, a system call or a request in words. */
static void append_subject(Buffer *buffer, const json_t *item) {
    const char *scheme = member_text(item, "scheme"), *host = member_text(item, "host"),
               *port = member_text(item, "port");
    bool plain_port = isempty(port) || streq(port, streq(scheme, "https") ? "443" : streq(scheme, "http") ? "80" : "");

    if (json_object_get(item, "secret"))
        buffer_printf(buffer, "%s for ", member_text(item, "secret"));
    if (json_object_get(item, "method"))
        buffer_printf(buffer, "%s ", member_text(item, "method"));
    buffer_printf(buffer, !plain_port && strchr(host, ':') ? "%s%s[%s]" : "%s%s%s", scheme,
                  isempty(scheme) ? "" : "://", host);
    buffer_printf(buffer, "%s%s%s%s%s", plain_port ? "" : ":", plain_port ? "" : port, member_text(item, "path"),
                  member_text(item, "syscall"), member_text(item, "note"));
    if (buffer->size == 0)
        buffer_append_string(buffer, member_text(item, "message"));
}

static void note_rest(Section *section, size_t items) {
    if (items > section->count)
        buffer_printf(&section->footer, "and %zu more", items - section->count);
}

static size_t list_size(const json_t *report, const char *list) {
    return json_array_size(json_object_get(report, list));
}

/* A refused look-up mostly leads to a refused connection, and a refused system call is mostly harmless. */
static int denial_rank(const json_t *item) {
    return member_is(item, "event", "syscall") ? 2 : member_is(item, "event", "dns");
}

void section_denials(Section *section, const json_t *report) {
    const json_t *item;
    Row *row;

    for (int rank = 0; rank <= 2; rank++)
        for (size_t i = 0; (item = report_item(report, "denials", i)); i++)
            if (denial_rank(item) == rank && (row = section_row(section, TONE_BAD))) {
                append_times(&row->cells[0], item);
                buffer_append_string(&row->cells[1], member_text(item, "event"));
                append_subject(&row->cells[2], item);
                buffer_append_string(&row->cells[3], member_text(item, "rule"));
                append_list(&row->cells[4], json_object_get(item, "programs"));
            }
    if (section->count > 0)
        append_count(&section->subtitle, report_total(report, "denials", "count"), "time");
    note_rest(section, list_size(report, "denials"));
}

static void add_warning(Section *section, const char *text) {
    Row *row = section_row(section, TONE_BAD);

    if (row)
        buffer_append_string(&row->cells[0], text);
}

void section_losses(Section *section, const json_t *report) {
    const json_t *item;
    Row *row;

    if (!json_object_get(report, "start_usec"))
        add_warning(section, "The journal no longer has the task's first records.");
    if (member_is(report, "state", "ended") && !json_object_get(report, "stop_usec"))
        add_warning(section, "There is no stop record, as after a power cut. The last records may be missing.");
    else if (member_is(report, "result", "interrupted") || member_is(report, "result", "unknown"))
        add_warning(section, "Nobody saw the task end. The last records may be missing.");
    for (size_t i = 0; (item = report_item(report, "losses", i)); i++) {
        uint64_t count = member_count(item, "count", 0);

        if (member_is(item, "event", "gate-exit"))
            add_warning(section, "The gate died. Records of its last connections may be missing.");
        else if ((row = section_row(section, TONE_BAD))) {
            if (count > 0 && member_count(item, "unknown", 0) > 0)
                buffer_append_string(&row->cells[0], "At least ");
            if (count > 0)
                append_count(&row->cells[0], count, "record");
            else
                buffer_append_string(&row->cells[0], "An unknown number of records");
            if (member_is(item, "event", "gap"))
                buffer_printf(&row->cells[0], " of the %s missing from the journal.", member_text(item, "writer"));
            else
                buffer_printf(&row->cells[0], json_object_get(item, "reason") ? " lost (%s)." : " lost%s.",
                              member_text(item, "reason"));
        }
    }
}

static void list_messages(Section *section, const json_t *report, const char *list, Tone tone) {
    const json_t *item;
    Row *row;

    for (size_t i = 0; (item = report_item(report, list, i)); i++)
        if ((row = section_row(section, tone))) {
            append_times(&row->cells[0], item);
            buffer_append_string(&row->cells[1], member_text(item, "message"));
        }
    note_rest(section, list_size(report, list));
}

void section_limits(Section *section, const json_t *report) {
    list_messages(section, report, "limit_hits", TONE_WARN);
}

void section_others(Section *section, const json_t *report) {
    list_messages(section, report, "others", TONE_PLAIN);
}

void section_resources(Section *section, const json_t *report) {
    const json_t *used = json_object_get(report, "usage");

    for (const UsageInfo *usage = usage_info; usage->key; usage++) {
        uint64_t value = member_number(used, usage->key), limit = member_number(report, limit_info[usage->limit].name);
        Row *row;

        /* The others have a limit on their rate, or say nothing of what has been. */
        if (value == UNLIMITED || (value == 0 && usage->limit == LIMIT_SNAPSHOTS) || strstr(usage->key, "_current") ||
            startswith(usage->key, "io_") || !(row = section_row(section, TONE_PLAIN)))
            continue;
        if (usage->limit == LIMIT_CPU && limit != UNLIMITED)
            limit = member_count(used, "runtime_usec", 0) / 100 * limit;

        buffer_append_string(&row->cells[0], usage->title);
        buffer_append_string(&row->cells[1], quantity_format_rounded(usage->quantity, value).text);
        if (limit == UNLIMITED || limit == 0)
            continue;
        buffer_printf(&row->cells[2], "of %s", quantity_format_rounded(usage->quantity, limit).text);
        row->share = (int) MIN(100.0 * (double) value / (double) limit + 0.5, 100);
        row->tone = row->share >= 90 && usage->limit != LIMIT_CPU ? TONE_WARN : TONE_PLAIN;
    }
}

static int compare_by_bytes_sent(const void *a, const void *b) {
    const json_t *first = *(const json_t *const *) a, *second = *(const json_t *const *) b;
    uint64_t x = member_count(first, "bytes_sent", 0), y = member_count(second, "bytes_sent", 0);

    return x != y ? (x < y) - (x > y) : strcmp(member_text(first, "host"), member_text(second, "host"));
}

/* Where most data went comes first. */
void section_hosts(Section *section, const json_t *report) {
    size_t count = list_size(report, "hosts");
    AUTO_FREE const json_t **hosts = calloc(count + 1, sizeof(void *));
    Row *row;

    section->failed |= !hosts;
    if (!hosts || count == 0)
        return;
    for (size_t i = 0; i < count; i++)
        hosts[i] = json_array_get(json_object_get(report, "hosts"), i);
    qsort(hosts, count, sizeof(void *), compare_by_bytes_sent);

    for (const json_t **host = hosts; *host && (row = section_row(section, TONE_NET)); host++) {
        uint64_t connections = member_count(*host, "connections", 0), requests = member_count(*host, "requests", 0);

        append_subject(&row->cells[0], *host);
        append_size(&row->cells[1], "↑ ", member_count(*host, "bytes_sent", 0));
        append_size(&row->cells[2], "↓ ", member_count(*host, "bytes_received", 0));
        if (connections > 0)
            append_count(&row->cells[3], connections, "connection");
        else
            buffer_append_string(&row->cells[3], "still open");
        if (member_count(*host, "unreachable", 0) > 0)
            buffer_printf(&row->cells[3], ", %" PRIu64 " failed", member_count(*host, "unreachable", 0));
        if (requests > 0) {
            buffer_append_string(&row->cells[3], ", ");
            append_count(&row->cells[3], requests, "request");
        }
        append_list(&row->cells[4], json_object_get(*host, "programs"));
    }
    append_size(&section->subtitle, "sent ", report_total(report, "hosts", "bytes_sent"));
    append_size(&section->subtitle, ", received ", report_total(report, "hosts", "bytes_received"));
    note_rest(section, count);
}

void section_secrets(Section *section, const json_t *report) {
    const json_t *item;
    Row *row;

    for (size_t i = 0; (item = report_item(report, "secrets", i)); i++)
        if ((row = section_row(section, member_count(item, "uses", 0) > 0 ? TONE_WARN : TONE_PLAIN))) {
            buffer_append_string(&row->cells[0], member_text(item, "secret"));
            append_count(&row->cells[1], member_count(item, "uses", 0), "use");
            if (member_count(item, "refusals", 0) > 0)
                buffer_printf(&row->cells[1], ", %" PRIu64 " refused", member_count(item, "refusals", 0));
            append_list(&row->cells[2], json_object_get(item, "hosts"));
            append_list(&row->cells[3], json_object_get(item, "changes"));
        }
    note_rest(section, list_size(report, "secrets"));
}

void section_approvals(Section *section, const json_t *report) {
    const json_t *item;
    Row *row;

    for (size_t i = 0; (item = report_item(report, "approvals", i)); i++) {
        bool allowed = member_is(item, "verdict", "allow"), waits = member_is(item, "verdict", "ask");
        const char *result = member_text(item, "result");

        if (!(row = section_row(section, allowed ? TONE_GOOD : waits ? TONE_WARN : TONE_BAD)))
            break;
        append_subject(&row->cells[0], item);
        buffer_printf(&row->cells[1], "%s%s%s",
                      !isempty(result) ? result
                      : allowed        ? "approved"
                      : waits          ? "waiting"
                                       : "denied",
                      json_object_get(item, "caller") ? " by " : "", member_text(item, "caller"));
        buffer_append_string(&row->cells[2], member_text(item, "reason"));
    }
    note_rest(section, list_size(report, "approvals"));
}

void section_transfers(Section *section, const json_t *report) {
    const json_t *item;
    Row *row;

    for (size_t i = 0; (item = report_item(report, "transfers", i)); i++)
        if ((row = section_row(section, TONE_FILE))) {
            append_times(&row->cells[0], item);
            buffer_printf(&row->cells[1], "%s%s", member_text(item, "operation"),
                          member_is(item, "result", "failed") ? " (failed)" : "");
            buffer_append_string(&row->cells[2], member_text(item, "path"));
            append_size(&row->cells[3], "", member_count(item, "bytes", 0));
            buffer_append_string(&row->cells[4], member_text(item, "caller"));
        }
    note_rest(section, list_size(report, "transfers"));
}
