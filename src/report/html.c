#include "report/html.h"

#include <errno.h>
#include <inttypes.h>

#include "base/text.h"
#include "report/section.h"

#define LEVELS_MAX 12

extern const char report_css[], report_css_sha256[];

void html_append(Buffer *page, const char *text) {
    AUTO_FREE char *printable = text_escaped(text);

    page->failed |= !printable;
    for (const char *rest = printable ?: ""; *rest;) {
        size_t span = strcspn(rest, "<>&\"'");

        buffer_append(page, rest, span);
        rest += span;
        if (*rest)
            buffer_printf(page, "&#%d;", *rest++);
    }
}

/* The tag may have attributes of ours. */
static void write_element(Buffer *page, const char *tag, const char *text) {
    buffer_printf(page, "<%s>", tag);
    html_append(page, text);
    buffer_printf(page, "</%.*s>", (int) strcspn(tag, " "), tag);
}

static void write_fact(Buffer *page, const char *name, const char *value) {
    if (isempty(value))
        return;
    buffer_append_string(page, "<div>");
    write_element(page, "dt", name);
    write_element(page, "dd", value);
    buffer_append_string(page, "</div>\n");
}

static void write_tile(Buffer *page, const char *section, const char *title, uint64_t count, Tone tone) {
    buffer_printf(page, "<a href=\"#%s\"><b class=\"%s\">%" PRIu64 "</b>%s</a>\n", section,
                  tone_names[count > 0 ? tone : TONE_DIM], count, title);
}

static void write_header(const json_t *report, Buffer *page) {
    static const char *const facts[] = {"id", "owner", "agent", "profile", "isolation", "image", "audit"};
    const char *title = member_text(report, member_is(report, "name", "") ? "id" : "name"), *key;
    json_t *value;

    buffer_printf(page,
                  "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
                  "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'sha256-%s'; "
                  "base-uri 'none'; form-action 'none'\">\n"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>cordon task ",
                  report_css_sha256);
    html_append(page, title);
    buffer_printf(page, "</title>\n<style>%s</style>\n</head>\n<body>\n<header>\n<h1><span class=\"dim\">Task</span> ",
                  report_css);
    html_append(page, title);
    buffer_printf(page, " <span class=\"badge %s\">", tone_names[report_tone(report)]);
    html_append(page, report_outcome(report));
    buffer_append_string(page, "</span></h1>\n");
    write_element(page, "p", member_text(report, "message"));

    buffer_append_string(page, "\n<dl>\n");
    for (size_t i = 0; i < ELEMENTSOF(facts); i++)
        write_fact(page, facts[i], member_text(report, facts[i]));
    if (json_object_get(report, "start_usec"))
        write_fact(page, "started", timestamp_format_zoned(member_number(report, "start_usec")).text);
    json_object_foreach(json_object_get(report, "labels"), key, value) {
        AUTO(buffer_done) Buffer label = {0};

        buffer_printf(&label, "%s=%s", key, json_string_value(value));
        write_fact(page, "label", buffer_data(&label));
    }

    buffer_append_string(page, "</dl>\n<nav>\n");
    write_tile(page, "denied", "denied", report_total(report, "denials", "count"), TONE_BAD);
    write_tile(page, "programs", "commands", json_array_size(json_object_get(report, "commands")), TONE_PLAIN);
    write_tile(page, "programs", "programs", member_count(json_object_get(report, "events"), "exec", 0), TONE_PLAIN);
    write_tile(page, "files", "paths changed", json_array_size(json_object_get(report, "files")), TONE_PLAIN);
    write_tile(page, "hosts", "hosts", json_array_size(json_object_get(report, "hosts")), TONE_PLAIN);
    write_tile(page, "secrets", "secret uses", report_total(report, "secrets", "uses"), TONE_WARN);
    buffer_append_string(page, "</nav>\n</header>\n<main>\n");
}

static void write_subject(const Row *row, const char *text, Buffer *page) {
    buffer_printf(page, "<td class=\"main %s\">", tone_names[row->tone]);
    for (unsigned level = 0; level < MIN(row->depth, LEVELS_MAX); level++)
        buffer_append_string(page, "<div class=\"level\">");
    if (json_array_size(row->examples) > 0) {
        buffer_append_string(page, "<details>");
        write_element(page, "summary", text);
        for (size_t i = 0; i < json_array_size(row->examples); i++)
            write_element(page, "p", json_string_value(json_array_get(row->examples, i)));
        buffer_append_string(page, "</details>");
    } else
        html_append(page, text);
    for (unsigned level = 0; level < MIN(row->depth, LEVELS_MAX); level++)
        buffer_append_string(page, "</div>");
}

static void write_row(const Section *section, const Row *row, Buffer *page) {
    buffer_append_string(page, "<tr>");
    for (size_t cell = 0; cell < CELLS_MAX && section->heads[cell]; cell++)
        if (cell == section->main)
            write_subject(row, buffer_data(&row->cells[cell]), page);
        else
            write_element(page, section->heads[cell][0] == '>' ? "td class=\"number\"" : "td",
                          buffer_data(&row->cells[cell]));
    if (row->share >= 0)
        buffer_printf(page,
                      "<td class=\"bar\"><svg><rect class=\"track\" width=\"100%%\" height=\"100%%\" rx=\"4\"/>"
                      "<rect class=\"%s\" width=\"%d%%\" height=\"100%%\" rx=\"4\"/></svg><td class=\"number\">%d%%",
                      tone_names[row->tone ?: TONE_NET], row->share, row->share);
    buffer_append_string(page, "\n");
}

static void write_section(const Section *section, Buffer *page) {
    if (section->count == 0 && !section->empty)
        return;

    buffer_printf(page, "<section id=\"%s\" class=\"box-%s\">\n<h2>%s ", section->name,
                  tone_names[section->count > 0 ? section->tone : TONE_PLAIN], section->title);
    write_element(page, "small", section->count == 0 ? section->empty : buffer_data(&section->subtitle));
    buffer_append_string(page, "</h2>\n");
    if (section->count > 0) {
        buffer_append_string(page, "<div class=\"wide\"><table>\n<tr>");
        for (const char *const *head = section->heads; head < section->heads + CELLS_MAX && !isempty(*head); head++)
            write_element(page, **head == '>' ? "th class=\"number\"" : "th", *head + (**head == '>'));
        for (size_t i = 0; i < section->count; i++)
            write_row(section, &section->rows[i], page);
        buffer_append_string(page, "</table></div>\n");
    }
    if (section->footer.size > 0)
        write_element(page, "p class=\"dim\"", buffer_data(&section->footer));
    buffer_append_string(page, "</section>\n");
}

int html_write(const json_t *report, const Chronicle *chronicle, Buffer *page) {
    Section section;
    int r;

    write_header(report, page);
    for (size_t i = 0; (r = section_build(report, i, ROOM_PAGE, &section)) > 0; i++) {
        /* After all that went wrong. */
        if (streq(section.name, "resources")) {
            buffer_append_string(page, "<section id=\"timeline\">\n<h2>Timeline</h2>\n");
            chronicle_write_chart(chronicle, report, page);
            buffer_append_string(page, "</section>\n");
        }
        write_section(&section, page);
        section_done(&section);
    }
    buffer_append_string(page, "<section id=\"records\">\n<h2>Records</h2>\n");
    chronicle_write_list(chronicle, page);
    buffer_append_string(page, "</section>\n</main>\n</body>\n</html>\n");
    return r < 0 ? r : page->failed || chronicle->failed ? -ENOMEM : 0;
}
