#include "trail/metrics.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

#define LABEL_SIZE_MAX 64
/* Of one metric and one owner. Further sets of labels are counted together. */
#define SERIES_MAX 1024

typedef enum Metric {
    STARTED,
    ENDED,
    LATENCY,
    CPU,
    DENIALS,
    REFUSALS,
    LIMITS,
    LOST,
    METRIC_COUNT
} Metric;

static const struct {
    const char *name, *help;
    bool is_usec;
} metrics[METRIC_COUNT] = {
    [STARTED] = {"cordon_tasks_started_total", "Tasks that were started, or that failed to start."},
    [ENDED] = {"cordon_tasks_ended_total", "Tasks that have ended, by result."},
    [LATENCY] = {"cordon_task_start_seconds", "Time from the call that asks for a task until the task is built."},
    [CPU] = {"cordon_task_cpu_seconds_total", "CPU time of the tasks that have ended.", true},
    [DENIALS] = {"cordon_denials_total", "Look-ups, connections, requests and system calls of tasks that were denied."},
    [REFUSALS] = {"cordon_refusals_total", "Calls to cordond that were refused, by caller and error."},
    [LIMITS] = {"cordon_limit_hits_total", "Times that a task or a command ran into a limit."},
    [LOST] = {"cordon_lost_records_total", "Audit records that could not be written."},
};

static const struct {
    const char *label;
    uint64_t usec;
} buckets[] = {{"0.01", 10000},  {"0.025", 25000},   {"0.05", 50000},    {"0.1", 100000}, {"0.25", 250000},
               {"0.5", 500000},  {"1", 1000000},     {"2.5", 2500000},   {"5", 5000000},  {"10", 10000000},
               {"30", 30000000}, {"120", 120000000}, {"+Inf", UNLIMITED}};

const char *const metrics_events[] = {"start", "stop", "limit", "lost", NULL};

static void append_label(Buffer *labels, const char *name, const char *value) {
    buffer_printf(labels, "%s%s=\"", labels->size > 0 ? "," : "", name);
    for (size_t i = 0; value[i] && i < LABEL_SIZE_MAX; i++)
        buffer_append(labels, strchr(LETTERS DIGITS "-_.@$", value[i]) ? value + i : "_", 1);
    buffer_append_string(labels, "\"");
}

/* The one series of a metric that a record belongs to, with one more label if it has a name. */
static json_t *series_of(json_t *owner, Metric metric, const json_t *record, const char *name, const char *value) {
    json_t *all = member_object(owner, metrics[metric].name);
    AUTO(buffer_done) Buffer labels = {0};

    const char *who = metric == REFUSALS ? "caller" : "owner";
    append_label(&labels, who, member_text(record, who));
    size_t owners_part = labels.size;
    if (metric != REFUSALS)
        append_label(&labels, "profile", member_text(record, "profile"));
    if (name)
        append_label(&labels, name, value);
    if (json_object_size(all) >= SERIES_MAX && !json_object_get(all, buffer_data(&labels)))
        buffer_truncate(&labels, owners_part);
    return labels.failed ? NULL : member_object(all, buffer_data(&labels));
}

static int add(json_t *owner, Metric metric, const json_t *record, const char *name, const char *value,
               uint64_t amount) {
    return member_add(series_of(owner, metric, record, name, value), "sum", amount);
}

static int count_start(json_t *owner, const json_t *record) {
    uint64_t latency = member_count(record, "startup_usec", UNLIMITED);

    /* A series that first appears at 1 shows no increase, so those that alerts rest on start at 0. */
    int r = add(owner, STARTED, record, NULL, NULL, 1) | add(owner, LOST, record, NULL, NULL, 0) |
            add(owner, DENIALS, record, "event", "connect", 0) | add(owner, DENIALS, record, "event", "http", 0);
    if (latency == UNLIMITED)
        return r;

    json_t *series = series_of(owner, LATENCY, record, NULL, NULL);
    for (size_t i = 0; i < ELEMENTSOF(buckets); i++)
        r |= member_add(series, buckets[i].label, latency <= buckets[i].usec);
    return r | member_add(series, "sum", latency);
}

static int count_record(json_t *owner, const json_t *record) {
    const char *event = member_text(record, "event"), *error = member_text(record, "error");
    uint64_t count = member_count(record, "count", 1);

    if (streq(event, "start"))
        return count_start(owner, record);
    if (streq(event, "stop"))
        return add(owner, ENDED, record, "result", member_text(record, "result"), 1) |
               add(owner, CPU, record, NULL, NULL, member_count(record, "cpu_usec", 0));
    if (streq(event, "limit"))
        return add(owner, LIMITS, record, "limit", member_text(record, "limit"), 1);
    /* A loss whose size is not known has a count of 0, and must still set an alert off. */
    if (streq(event, "lost"))
        return add(owner, LOST, record, NULL, NULL, MAX(count, 1));
    if (streq(event, "refusal"))
        return add(owner, REFUSALS, record, "error", startswith(error, "io.cordon1.Error.") ?: error, count);
    return entry_is_denial(record) ? add(owner, DENIALS, record, "event", event, count) : 0;
}

int metrics_count(json_t *counts, const json_t *record, uint64_t owner_uid) {
    char uid[24];

    snprintf(uid, sizeof(uid), "%" PRIu64, owner_uid);
    return count_record(member_object(counts, uid), record) < 0 ? -ENOMEM : 0;
}

static void format_sample(Buffer *text, const char *name, const char *suffix, const char *labels, uint64_t value,
                          bool is_usec) {
    buffer_printf(text, "%s%s{%s} %" PRIu64, name, suffix, labels, is_usec ? value / USEC_PER_SEC : value);
    if (is_usec)
        buffer_printf(text, ".%06" PRIu64, value % USEC_PER_SEC);
    buffer_append_string(text, "\n");
}

static void format_series(Buffer *text, Metric metric, const char *labels, const json_t *series) {
    const char *name = metrics[metric].name;

    if (metric != LATENCY) {
        format_sample(text, name, "", labels, member_count(series, "sum", 0), metrics[metric].is_usec);
        return;
    }
    for (size_t i = 0; i < ELEMENTSOF(buckets); i++)
        buffer_printf(text, "%s_bucket{%s,le=\"%s\"} %" PRIu64 "\n", name, labels, buckets[i].label,
                      member_count(series, buckets[i].label, 0));
    format_sample(text, name, "_sum", labels, member_count(series, "sum", 0), true);
    format_sample(text, name, "_count", labels, member_count(series, "+Inf", 0), false);
}

/* Two UIDs may have had one name, and a series must not appear twice. */
static int merge(json_t *total, json_t *all) {
    const char *labels, *key;
    json_t *series, *value;
    int r = 0;

    json_object_foreach(all, labels, series) json_object_foreach(series, key, value) r |=
        member_add(member_object(total, labels), key, member_count(series, key, 0));
    return r;
}

void metrics_format(const json_t *counts, uid_t viewer, Buffer *text) {
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        json_auto_t *total = json_object();
        const char *key;
        json_t *value;

        json_object_foreach((json_t *) counts, key,
                            value) if (viewer == VIEWER_ALL || strtoull(key, NULL, 10) == viewer) text->failed |=
            merge(total, json_object_get(value, metrics[metric].name)) < 0;

        buffer_printf(text, "# HELP %s %s\n# TYPE %s %s\n", metrics[metric].name, metrics[metric].help,
                      metrics[metric].name, metric == LATENCY ? "histogram" : "counter");
        json_object_foreach(total, key, value) format_series(text, metric, key, value);
    }
}
