#include "report/chronicle.h"

#include <inttypes.h>

#include "base/text.h"
#include "report/html.h"
#include "report/section.h"
#include "trail/entry.h"

#define LINE_SIZE_MAX 500
#define MARKS_MAX (4 * MIB)

/* The chart, in the units of its view box. */
#define LABEL_WIDTH 90
#define SLOTS 180
#define SLOT_WIDTH 5
#define PLOT_WIDTH (SLOTS * SLOT_WIDTH)
#define LANE_HEIGHT 28
#define AXIS_HEIGHT 22
#define TICKS_MAX 9

static const struct {
    const char *title, *noun;
    Tone tone;
} lanes[LANE_COUNT] = {
    {"Denied", "denial", TONE_BAD}, {"Alerts", "alert", TONE_WARN},  {"Programs", "program", TONE_GOOD},
    {"Files", "change", TONE_FILE}, {"Network", "record", TONE_NET},
};

void chronicle_done(Chronicle *chronicle) {
    for (Lane lane = 0; lane < LANE_COUNT; lane++)
        buffer_done(&chronicle->times[lane]);
    json_decref(chronicle->lines);
}

static Lane lane_of(const json_t *record, Tone tone) {
    if (entry_is_denial(record))
        return LANE_DENIED;
    if (member_is(record, "event", "command-exit"))
        return LANE_OTHER;
    if (tone == TONE_BAD)
        return LANE_ALERTS;
    for (Lane lane = 0; lane < LANE_OTHER; lane++)
        if (lanes[lane].tone == tone)
            return lane;
    return LANE_OTHER;
}

void chronicle_add(Chronicle *chronicle, const json_t *record) {
    const char *message = member_text(record, "message");
    uint64_t time = member_count(record, "time_usec", 0);
    Tone tone = record_tone(record);
    Lane lane = lane_of(record, tone);

    chronicle->first = chronicle->total++ == 0 ? time : MIN(chronicle->first, time);
    chronicle->last = MAX(chronicle->last, time);
    if (chronicle->times[lane].size < MARKS_MAX * sizeof(time))
        buffer_append(&chronicle->times[lane], &time, sizeof(time));
    if (tone == TONE_DIM || (chronicle->kept[lane]++ >= CHRONICLE_LINES_MAX && !member_is(record, "event", "stop")))
        return;

    size_t size = strnlen(message, LINE_SIZE_MAX);
    size -= text_incomplete_tail(message, size);
    chronicle->lines = chronicle->lines ?: json_array();
    chronicle->failed |=
        json_array_append_new(chronicle->lines,
                              json_pack("{s:o,s:i,s:i,s:s,s:o}", "time", json_quantity(time), "tone", tone, "lane",
                                        lane, "event", member_text(record, "event"), "message",
                                        json_sprintf("%.*s%s", (int) size, message, message[size] ? "…" : ""))) < 0;
}

static uint64_t span_of(const Chronicle *chronicle) {
    return chronicle->last - chronicle->first + 1;
}

/* From 0 up to, but not at, the width. */
static unsigned scale(const Chronicle *chronicle, uint64_t time, unsigned width) {
    double share = (double) (MAX(time, chronicle->first) - chronicle->first) / (double) span_of(chronicle);

    return (unsigned) MIN(share * width, width - 1);
}

static void write_axis(const Chronicle *chronicle, unsigned height, Buffer *page) {
    static const uint64_t steps_msec[] = {1,      5,      20,      50,      100,      200,     500,
                                          1000,   2000,   5000,    15000,   30000,    60000,   120000,
                                          300000, 900000, 1800000, 3600000, 21600000, 86400000};
    uint64_t step = 0;

    for (size_t i = 0; step == 0 || span_of(chronicle) / step >= TICKS_MAX; i++)
        step = i < ELEMENTSOF(steps_msec) ? steps_msec[i] * USEC_PER_MSEC : 2 * step;
    for (uint64_t time = 0; time < span_of(chronicle); time += step) {
        unsigned x = LABEL_WIDTH + scale(chronicle, chronicle->first + time, PLOT_WIDTH);

        buffer_printf(page, "<path class=\"grid\" d=\"M%u 0V%u\"/><text class=\"tick\" x=\"%u\" y=\"%u\">%s</text>\n",
                      x, height, x, height + 15, quantity_format_rounded(QUANTITY_TIME, time).text);
    }
}

static void write_label(const char *title, unsigned top, Buffer *page) {
    buffer_printf(page, "<text x=\"0\" y=\"%u\">%s</text><path class=\"grid\" d=\"M%u %uh%u\"/>\n", top + 19, title,
                  LABEL_WIDTH, top + LANE_HEIGHT, PLOT_WIDTH);
}

static void write_commands(const Chronicle *chronicle, const json_t *report, Buffer *page) {
    const json_t *command;
    unsigned drawn = 0;

    write_label("Commands", 0, page);
    for (size_t i = 0; (command = report_item(report, "commands", i)); i++) {
        uint64_t end = json_object_get(command, "result") ? member_count(command, "last_usec", 0) : chronicle->last;
        unsigned from = scale(chronicle, member_count(command, "first_usec", 0), PLOT_WIDTH);
        unsigned to = MAX(scale(chronicle, end, PLOT_WIDTH), from + 2);

        /* Thousands of commands share the pixels. */
        if (i >= CHRONICLE_LINES_MAX && to <= drawn)
            continue;
        drawn = MAX(drawn, to);
        buffer_printf(
            page, "<rect class=\"span %s\" x=\"%u\" y=\"8\" width=\"%u\" height=\"16\" rx=\"2\"><title>#%" PRIu64 " ",
            member_count(command, "status", 0) == 0 ? "dim" : "warn", LABEL_WIDTH + from, to - from,
            member_count(command, "handle", 0));
        html_append(page, member_text(command, "argv"));
        buffer_append_string(page, "</title></rect>\n");
    }
}

/* A bar's height goes with the logarithm of its count. It leads to the first of its lines in the list. */
static void write_lane(const Chronicle *chronicle, Lane lane, unsigned top, Buffer *page) {
    uint64_t counts[SLOTS] = {0}, time;
    size_t first_lines[SLOTS] = {0};

    for (size_t at = 0; at < chronicle->times[lane].size; at += sizeof(time)) {
        memcpy(&time, buffer_data(&chronicle->times[lane]) + at, sizeof(time));
        counts[scale(chronicle, time, SLOTS)]++;
    }
    for (size_t number = json_array_size(chronicle->lines); number > 0; number--) {
        const json_t *line = json_array_get(chronicle->lines, number - 1);

        if (member_number(line, "lane") == lane)
            first_lines[scale(chronicle, member_number(line, "time"), SLOTS)] = number;
    }

    write_label(lanes[lane].title, top, page);
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        const json_t *line = json_array_get(chronicle->lines, first_lines[slot] - 1);

        if (counts[slot] == 0)
            continue;
        unsigned height = MIN(10 + 2 * (63 - (unsigned) __builtin_clzll(counts[slot])), LANE_HEIGHT - 4);
        if (line)
            buffer_printf(page, "<a href=\"#r%zu\">", first_lines[slot]);
        buffer_printf(page, "<rect class=\"%s\" x=\"%u\" y=\"%u\" width=\"%u\" height=\"%u\"><title>",
                      tone_names[lanes[lane].tone], LABEL_WIDTH + slot * SLOT_WIDTH, top + LANE_HEIGHT - height,
                      SLOT_WIDTH - 1, height);
        append_count(page, counts[slot], lanes[lane].noun);
        buffer_append_string(page, line ? ". " : "");
        html_append(page, member_text(line, "message"));
        buffer_printf(page, "</title></rect>%s\n", line ? "</a>" : "");
    }
}

void chronicle_write_chart(const Chronicle *chronicle, const json_t *report, Buffer *page) {
    unsigned height = (1 + LANE_OTHER) * LANE_HEIGHT;

    buffer_printf(
        page, "<div class=\"wide\"><svg class=\"chart\" viewBox=\"0 0 %u %u\" role=\"img\" aria-label=\"Timeline\">\n",
        LABEL_WIDTH + PLOT_WIDTH + 20, height + AXIS_HEIGHT);
    write_axis(chronicle, height, page);
    write_commands(chronicle, report, page);
    for (Lane lane = 0; lane < LANE_OTHER; lane++)
        write_lane(chronicle, lane, (1 + lane) * LANE_HEIGHT, page);
    buffer_append_string(page, "</svg></div>\n");
}

void chronicle_write_list(const Chronicle *chronicle, Buffer *page) {
    const json_t *line;

    /* The style sheet hides the lines of a box that is not ticked. */
    for (Lane lane = 0; lane < LANE_OTHER; lane++)
        buffer_printf(page,
                      "<input type=\"checkbox\" id=\"show%u\" checked><label for=\"show%u\" class=\"%s\">%s</label>\n",
                      lane, lane, tone_names[lanes[lane].tone], lanes[lane].title);
    buffer_append_string(page, "<div class=\"wide list\"><table><tr><th class=\"number\">Seconds<th>Event<th>Record\n");
    for (size_t i = 0; (line = json_array_get(chronicle->lines, i)); i++) {
        uint64_t time = member_number(line, "time") - chronicle->first;

        buffer_printf(page,
                      "<tr id=\"r%zu\" class=\"lane%" PRIu64 "\"><td class=\"number dim\">%" PRIu64 ".%03" PRIu64
                      "<td class=\"event %s\">",
                      i + 1, member_number(line, "lane"), time / USEC_PER_SEC, time / USEC_PER_MSEC % 1000,
                      tone_names[member_number(line, "tone")]);
        html_append(page, member_text(line, "event"));
        buffer_append_string(page, "<td class=\"main\">");
        html_append(page, member_text(line, "message"));
        buffer_append_string(page, "\n");
    }
    buffer_append_string(page, "</table></div>\n");
    if (json_array_size(chronicle->lines) < chronicle->total)
        buffer_printf(page,
                      "<p class=\"dim\">%zu of %" PRIu64
                      " records: the first %d of each kind, without the routine ones. "
                      "<code>cordonctl audit</code> shows them all.</p>\n",
                      json_array_size(chronicle->lines), chronicle->total, CHRONICLE_LINES_MAX);
}
