#include "report/dashboard.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "trail/entry.h"

#define DENIALS_MAX 5
#define HEADING_LINES 3

typedef enum Kind {
    KIND_TEXT,
    KIND_RATE,
    KIND_USAGE
} Kind;

/* The first are the last to go on a narrow terminal. */
static const struct Column {
    const char *title, *key, *limit;
    size_t width;
    Kind kind;
    Quantity quantity;
} columns[] = {
    {"ID", "id", NULL, 12},
    {"NAME", "name", NULL, 12},
    {"OWNER", "owner", NULL, 8},
    {"STATE", "state", NULL, 8},
    {"CPU", "cpu_percent", NULL, 5, KIND_RATE, QUANTITY_PERCENT},
    {"MEMORY", "memory_current", "memory_max", 11, KIND_USAGE, QUANTITY_SIZE},
    {"PIDS", "tasks_current", "tasks_max", 8, KIND_USAGE, QUANTITY_COUNT},
    {"AGE", "runtime_usec", NULL, 7, KIND_USAGE, QUANTITY_TIME},
    {"DISK", "scratch_used", "scratch_size", 11, KIND_USAGE, QUANTITY_SIZE},
    {"READ/S", "io_read_bytes_per_sec", NULL, 6, KIND_RATE, QUANTITY_SIZE},
    {"WRITE/S", "io_write_bytes_per_sec", NULL, 7, KIND_RATE, QUANTITY_SIZE},
    {"CMDS", "commands", NULL, 5, KIND_USAGE, QUANTITY_COUNT},
    {"PROFILE", "profile", NULL, 9},
    {"AGENT", "agent", NULL, 16},
};

void dashboard_done(Dashboard *dashboard) {
    json_decref(dashboard->tasks);
    json_decref(dashboard->denials);
}

static uint64_t used(const json_t *task, const char *key) {
    return member_count(json_object_get(task, "usage"), key, 0);
}

static json_t *rate(const json_t *task, const json_t *before, const char *key, uint64_t factor) {
    uint64_t amount = used(task, key) - MIN(used(task, key), used(before, key));
    uint64_t time = used(task, "runtime_usec") - MIN(used(task, "runtime_usec"), used(before, "runtime_usec"));

    return json_quantity(time == 0 ? 0 : (uint64_t) MIN((double) amount * (double) factor / (double) time + 0.5, 1e18));
}

static int compare(const void *a, const void *b, void *order) {
    const json_t *first = *(const json_t *const *) a, *second = *(const json_t *const *) b;
    SortOrder by = *(const SortOrder *) order;
    const char *key = by == SORT_MEMORY ? "memory_current" : "runtime_usec";
    uint64_t x = member_count(first, "cpu_percent", 0), y = member_count(second, "cpu_percent", 0);

    if (by != SORT_CPU || x == y) {
        x = used(first, key);
        y = used(second, key);
    }
    return (x < y) - (x > y);
}

int dashboard_update(Dashboard *dashboard, const json_t *tasks) {
    json_auto_t *earlier = json_object(), *sorted = json_array();
    size_t count = json_array_size(tasks), i;
    AUTO_FREE json_t **list = calloc(count + 1, sizeof(void *));
    json_t *task;
    int r = 0;

    if (!list)
        return -ENOMEM;
    json_array_foreach(dashboard->tasks, i, task) r |= json_object_set(earlier, member_text(task, "id"), task);
    json_array_foreach(tasks, i, task) {
        const json_t *before = json_object_get(earlier, member_text(task, "id"));

        r |= json_object_set_new(task, "cpu_percent", rate(task, before, "cpu_usec", 100));
        r |= json_object_set_new(task, "io_read_bytes_per_sec", rate(task, before, "io_read_bytes", USEC_PER_SEC));
        r |= json_object_set_new(task, "io_write_bytes_per_sec", rate(task, before, "io_write_bytes", USEC_PER_SEC));
        list[i] = task;
    }

    qsort_r(list, count, sizeof(void *), compare, &dashboard->order);
    for (i = 0; i < count; i++)
        r |= json_array_append(sorted, list[i]);
    if (r < 0)
        return -ENOMEM;
    json_decref(dashboard->tasks);
    dashboard->tasks = json_incref(sorted);
    return 0;
}

void dashboard_add_denial(Dashboard *dashboard, const json_t *record) {
    dashboard->denials = dashboard->denials ?: json_array();
    if (entry_is_denial(record))
        (void) json_array_append(dashboard->denials, (json_t *) record);
    if (json_array_size(dashboard->denials) > DENIALS_MAX)
        json_array_remove(dashboard->denials, 0);
}

/* Without a task, the titles. */
static void paint_row(const json_t *task, Canvas *canvas) {
    size_t start = 0;

    for (const struct Column *column = columns; column < columns + ELEMENTSOF(columns); column++) {
        uint64_t value = column->kind == KIND_RATE ? member_count(task, column->key, 0) : used(task, column->key);
        uint64_t limit = column->limit ? member_number(task, column->limit) : UNLIMITED;
        bool is_text = column->kind == KIND_TEXT;
        char figure[2 * sizeof(QuantityText)];

        if (canvas->width > 0 && start + column->width > canvas->width && column > columns)
            break;
        snprintf(figure, sizeof(figure), "%s%s%s", quantity_format_rounded(column->quantity, value).text,
                 limit == UNLIMITED ? "" : "/",
                 limit == UNLIMITED ? "" : quantity_format_rounded(column->quantity, limit).text);

        const char *text = !task ? column->title : is_text ? member_text(task, column->key) : figure;
        bool odd = is_text ? streq(column->key, "state") && !streq(text, "running") : value >= limit - limit / 10;
        paint_move(canvas, start);
        paint_cell(canvas,
                   !task ? TONE_STRONG
                   : odd ? TONE_WARN
                         : TONE_PLAIN,
                   column->width, !is_text, isempty(text) ? "-" : text);
        start += column->width + 1;
    }
    paint_newline(canvas);
}

static void paint_heading(const json_t *tasks, Canvas *canvas) {
    uint64_t running = 0, frozen = 0, cpu = 0, memory = 0, disk = 0;
    size_t count = json_array_size(tasks);

    for (size_t i = 0; i < count; i++) {
        const json_t *task = json_array_get(tasks, i);

        running += member_is(task, "state", "running");
        frozen += member_is(task, "state", "frozen");
        cpu += member_count(task, "cpu_percent", 0);
        memory += used(task, "memory_current");
        disk += used(task, "scratch_used");
    }
    paint(canvas, TONE_STRONG, "%zu task%s", count, count == 1 ? "" : "s");
    paint(canvas, TONE_PLAIN, ": %" PRIu64 " running, %" PRIu64 " frozen. CPU %" PRIu64 "%%, memory %s, disk %s.",
          running, frozen, cpu, quantity_format_rounded(QUANTITY_SIZE, memory).text,
          quantity_format_rounded(QUANTITY_SIZE, disk).text);
    paint_newline(canvas);
    paint_newline(canvas);
    paint_row(NULL, canvas);
}

void dashboard_paint(const Dashboard *dashboard, size_t lines, Canvas *canvas) {
    size_t count = json_array_size(dashboard->tasks), denials = MIN(json_array_size(dashboard->denials), lines / 4);
    size_t other = HEADING_LINES + (denials > 0 ? denials + 2 : 0);
    size_t shown = lines == 0 || count + other <= lines ? count : lines - MIN(lines, other + 1);

    paint_heading(dashboard->tasks, canvas);
    for (size_t i = 0; i < shown; i++)
        paint_row(json_array_get(dashboard->tasks, i), canvas);
    if (shown < count) {
        paint(canvas, TONE_DIM, "and %zu more", count - shown);
        paint_newline(canvas);
    }
    if (denials == 0)
        return;

    paint_newline(canvas);
    paint(canvas, TONE_BAD, "Latest denials");
    paint_newline(canvas);
    for (size_t i = json_array_size(dashboard->denials) - denials; i < json_array_size(dashboard->denials); i++) {
        const json_t *record = json_array_get(dashboard->denials, i);
        QuantityText time = timestamp_format(member_number(record, "time_usec"));

        paint(canvas, TONE_DIM, "%s ", (strchr(time.text, ' ') ?: " ") + 1);
        paint(canvas, TONE_PLAIN, "%-12s %s", member_text(record, "id"), member_text(record, "message"));
        paint_newline(canvas);
    }
}
