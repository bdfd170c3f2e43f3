/* audit and metrics. */

#include <inttypes.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/strv.h"
#include "client/client.h"
#include "client/output.h"
#include "ctl/feed.h"
#include "ctl/verbs.h"
#include "report/paint.h"

typedef struct Timeline {
    Canvas canvas;
    bool is_terminal, one_task;
    QuantityText day; /* of the line before */
} Timeline;

static void timeline_done(Timeline *timeline) {
    canvas_done(&timeline->canvas);
}

/* A program reads whole lines. A person gets the date once, the milliseconds, and no ID that they have just typed. */
static void print_record(Timeline *timeline, const json_t *record) {
    uint64_t time = member_number(record, "time_usec");
    const char *id = member_is(record, "id", "") ? "-" : member_text(record, "id");
    Canvas *canvas = &timeline->canvas;
    QuantityText day = timestamp_format(time);
    Tone tone = record_tone(record);

    if (!timeline->is_terminal) {
        print_line("%s %-12s %-12s %s", day.text, id, member_text(record, "event"), member_text(record, "message"));
        return;
    }

    char *clock = strchrnul(day.text, ' ');
    *clock++ = 0;
    if (!streq(day.text, timeline->day.text)) {
        paint(canvas, TONE_DIM, "-- %s%s%s --", day.text, timeline->one_task ? ", task " : "",
              timeline->one_task ? id : "");
        paint_newline(canvas);
        timeline->day = day;
    }
    paint(canvas, TONE_DIM, "%s.%03" PRIu64 " ", clock, time / USEC_PER_MSEC % 1000);
    if (!timeline->one_task)
        paint(canvas, TONE_PLAIN, "%-12s ", id);
    paint(canvas, TONE_DIM, "%s%-*s ", json_object_get(record, "handle") ? "#" : " ", 2, member_text(record, "handle"));
    paint(canvas, tone, "%-12s ", member_text(record, "event"));
    paint(canvas, tone <= TONE_WARN ? tone : TONE_PLAIN, "%s", member_text(record, "message"));
    paint_newline(canvas);
    canvas_print(canvas);
}

static int add_time(json_t *options, const char *key, const char *flag, const char *text, Error *error) {
    uint64_t time;

    if (!text)
        return 0;
    if (timestamp_parse(text, now_usec(CLOCK_REALTIME), &time, error) < 0) {
        error_prefix(error, "%s", flag);
        return -EINVAL;
    }
    return json_object_set_new(options, key, json_sprintf("%" PRIu64, time)) < 0 ? error_oom(error) : 0;
}

static int add_filters(json_t *options, const Arguments *arguments, Error *error) {
    int r = 0;

    STRV_FOREACH (list, arguments->events) {
        AUTO_FREE char *copy = strdup(*list);

        for (char *rest = copy; rest;)
            r |= options_append(options, "Events", strsep(&rest, ","));
    }
    if (arguments->denied)
        r |= json_object_set_new(options, "Denied", json_string("yes"));
    if (arguments->follow)
        r |= json_object_set_new(options, "Follow", json_string("yes"));
    if (r < 0)
        return error_oom(error);
    return feed_add_filter(options, arguments, error) ?: add_time(options, "SinceUSec", "--since", arguments->since, error)
               ?: add_time(options, "UntilUSec", "--until", arguments->until, error);
}

int verb_audit(const Arguments *arguments, Error *error) {
    const char *task = arguments->operands[0];
    AUTO(timeline_done) Timeline timeline = {canvas_new(0), isatty(STDOUT_FILENO), task};
    json_auto_t *options = json_deep_copy(arguments->command_options);
    AUTO(feed_freep) Feed *feed = NULL;

    int r = add_filters(options, arguments, error) ?: feed_open(task, options, arguments, &feed, error);
    for (bool first = true; r >= 0 && !ferror(stdout); first = false) {
        json_auto_t *record = NULL;

        r = feed_next(feed, &record, error);
        if (r <= 0)
            break;
        if (first && task && !member_is(record, "event", "start") && json_object_size(options) == arguments->follow)
            say("warning: the journal no longer has the start of this task's trail");

        /* A gap may hide just what was asked for. */
        if (!query_selects(feed_query(feed), record))
            say("warning: task %s: %s", member_text(record, "id"), member_text(record, "message"));
        else if (arguments->json)
            print_json(record);
        else
            print_record(&timeline, record);
    }
    return MIN(r, 0);
}

int verb_metrics(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    json_auto_t *reply = NULL;

    int r = client_connect(&bus, error) ?: manager_call(bus, &(Call){.member = "ReadMetrics"}, &reply, error);
    if (r < 0)
        return r;

    AUTO_FREE char *text = strdup(json_string_value(json_array_get(reply, 0)) ?: "");
    if (!text)
        return error_oom(error);
    for (char *rest = text; !isempty(rest);)
        print_line("%s", strsep(&rest, "\n"));
    return 0;
}
