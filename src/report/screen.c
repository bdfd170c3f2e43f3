#include "report/screen.h"

#include "report/section.h"

#define INDENT 2
#define GAP 2
#define BAR_WIDTH 20
#define CELL_WIDTH_MIN 6
/* A tree that is deeper is not indented further. */
#define LEVELS_MAX 10

static void paint_heading(const json_t *report, Canvas *canvas) {
    static const char *const items[] = {"owner", "agent", "profile", "image", "audit"};
    const char *key;
    json_t *value;

    paint(canvas, TONE_STRONG,
          member_is(report, "name", "") ? "Task %s%s: " : "Task %s (%s): ", member_text(report, "id"),
          member_text(report, "name"));
    paint(canvas, report_tone(report), "%s", report_outcome(report));
    if (json_object_get(report, "start_usec"))
        paint(canvas, TONE_DIM, ", started %s", timestamp_format(member_number(report, "start_usec")).text);
    paint_newline(canvas);

    if (json_object_get(report, "message")) {
        paint(canvas, TONE_PLAIN, "%*s%s", INDENT, "", member_text(report, "message"));
        paint_newline(canvas);
    }
    for (size_t i = 0; i < ELEMENTSOF(items); i++)
        if (!member_is(report, items[i], ""))
            paint(canvas, TONE_DIM, "  %s %s", items[i], member_text(report, items[i]));
    json_object_foreach(json_object_get(report, "labels"), key, value)
        paint(canvas, TONE_DIM, "  %s=%s", key, json_string_value(value));
    paint_newline(canvas);
    paint_newline(canvas);
}

static size_t indent_of(const Section *section, const Row *row, size_t cell) {
    return cell == section->main ? INDENT * MIN(row->depth, LEVELS_MAX) : 0;
}

/* Takes from the widest column until the rows fit. */
static void measure(const Section *section, size_t room, size_t *widths) {
    size_t total = INDENT;

    for (size_t cell = 0; cell < CELLS_MAX; cell++) {
        widths[cell] = 0;
        for (const Row *row = section->rows; row < section->rows + section->count; row++)
            widths[cell] =
                MAX(widths[cell], indent_of(section, row, cell) + text_columns(buffer_data(&row->cells[cell])));
        widths[cell] = MIN(widths[cell], room);
        total += widths[cell] + (widths[cell] > 0 && total > INDENT ? GAP : 0);
    }
    for (; total > room; total--) {
        size_t widest = section->main;

        for (size_t cell = 0; cell < CELLS_MAX; cell++)
            if (widths[cell] > widths[widest])
                widest = cell;
        if (widths[widest] <= CELL_WIDTH_MIN)
            return;
        widths[widest]--;
    }
}

static void paint_row(const Section *section, const Row *row, const size_t *widths, Canvas *canvas) {
    size_t start = INDENT;

    for (size_t cell = 0; cell < CELLS_MAX; cell++) {
        size_t indent = MIN(indent_of(section, row, cell), widths[cell]);

        if (row->cells[cell].size > 0) {
            paint_move(canvas, start + indent);
            paint_cell(canvas, cell == section->main ? row->tone : TONE_PLAIN, widths[cell] - indent,
                       section->heads[cell][0] == '>', buffer_data(&row->cells[cell]));
        }
        start += widths[cell] > 0 ? widths[cell] + GAP : 0;
    }
    if (row->share >= 0) {
        int filled = (row->share * BAR_WIDTH + 50) / 100;

        paint_move(canvas, start);
        for (int i = 0; i < BAR_WIDTH; i++)
            paint(canvas, i < filled ? row->tone : TONE_DIM, "%s", i < filled ? "■" : "·");
        paint(canvas, row->tone, " %3d%%", row->share);
    }
    paint_newline(canvas);
}

static void paint_section(const Section *section, Canvas *canvas) {
    size_t widths[CELLS_MAX];

    if (section->count == 0 && !section->empty)
        return;
    paint(canvas, section->count > 0 && section->tone ? section->tone : TONE_STRONG, "%s", section->title);
    if (section->count == 0 || section->subtitle.size > 0)
        paint(canvas, TONE_DIM, ": %s", section->count == 0 ? section->empty : buffer_data(&section->subtitle));
    paint_newline(canvas);

    measure(section, canvas->width, widths);
    for (size_t i = 0; i < section->count; i++)
        paint_row(section, &section->rows[i], widths, canvas);
    if (section->footer.size > 0) {
        paint(canvas, TONE_DIM, "%*s%s", INDENT, "", buffer_data(&section->footer));
        paint_newline(canvas);
    }
}

int screen_paint(const json_t *report, Canvas *canvas) {
    Section section;
    int r;

    paint_heading(report, canvas);
    for (size_t i = 0; (r = section_build(report, i, ROOM_SCREEN, &section)) > 0; i++) {
        paint_section(&section, canvas);
        section_done(&section);
    }
    return r;
}
