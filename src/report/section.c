#include "report/section.h"

#include <errno.h>
#include <inttypes.h>

#define PAGE_ROWS 500

const json_t *report_item(const json_t *report, const char *list, size_t index) {
    return json_array_get(json_object_get(report, list), index);
}

Row *section_row(Section *section, Tone tone) {
    if (section->count >= section->limit)
        return NULL;
    section->rows[section->count] = (Row){tone, .share = -1};
    return &section->rows[section->count++];
}

void append_list(Buffer *buffer, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++)
        buffer_printf(buffer, "%s%s", i > 0 ? ", " : "", json_string_value(json_array_get(texts, i)));
}

void append_count(Buffer *buffer, uint64_t count, const char *noun) {
    buffer_printf(buffer, "%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

uint64_t report_total(const json_t *report, const char *list, const char *member) {
    uint64_t total = streq(member, "count") ? member_count(json_object_get(report, "omitted"), list, 0) : 0;
    const json_t *item;

    for (size_t i = 0; (item = report_item(report, list, i)); i++)
        total = saturating_add(total, member_count(item, member, 0));
    return total;
}

const char *report_outcome(const json_t *report) {
    return member_text(report, member_is(report, "state", "ended") ? "result" : "state");
}

Tone report_tone(const json_t *report) {
    const char *outcome = report_outcome(report);

    if (streq(outcome, "finished") || streq(outcome, "stopped") || streq(outcome, "running"))
        return TONE_GOOD;
    return streq(outcome, "denied") || streq(outcome, "killed") || strstr(outcome, "failed") ? TONE_BAD : TONE_WARN;
}

/* clang-format off */
static const struct {
    Section section;
    SectionBuilder *build;
    size_t screen_rows;
} sections[] = {
    {{"denied", "Denied", {">Times", "Event", "What", "Rule", "By"}, 2, "nothing", TONE_BAD}, section_denials, 5},
    {{"incomplete", "The trail is incomplete", {""}, 0, NULL, TONE_BAD}, section_losses, 8},
    {{"limits", "Limits hit", {">Times", "Limit"}, 1, NULL, TONE_WARN}, section_limits, 2},
    {{"resources", "Resources", {"Resource", ">Used", "Limit"}, 0, NULL}, section_resources, 8},
    {{"programs", "Programs", {">Runs", "Command line", "Outcome"}, 1, "none"}, section_programs, 9},
    {{"files", "Files changed", {"Path", "Changes", "By"}, 0, "none"}, section_files, 5},
    {{"transfers", "File calls", {">Times", "Call", "Path", ">Size", "Caller"}, 2, NULL}, section_transfers, 2},
    {{"hosts", "Hosts", {"Host", ">Sent", ">Received", "Use", "By"}, 0, "none"}, section_hosts, 3},
    {{"secrets", "Secrets", {"Secret", "Use", "Sent to", "Changes"}, 0, "none"}, section_secrets, 2},
    {{"approvals", "Approvals", {"Request", "Decision", "Reason"}, 0, "none"}, section_approvals, 2},
    {{"others", "Also", {">Times", "Record"}, 1, NULL}, section_others, 2},
};
/* clang-format on */

int section_build(const json_t *report, size_t index, Room room, Section *ret) {
    if (index >= ELEMENTSOF(sections))
        return 0;

    Section section = sections[index].section;
    section.room = room;
    section.limit = room == ROOM_PAGE ? PAGE_ROWS : sections[index].screen_rows;
    section.rows = calloc(section.limit, sizeof(Row));
    if (!section.rows)
        return -ENOMEM;

    sections[index].build(&section, report);
    if (member_count(json_object_get(report, "omitted"), streq(section.name, "denied") ? "denials" : section.name, 0) >
        0)
        buffer_printf(&section.footer, "%sonly the audit trail has them all", section.footer.size > 0 ? "; " : "");
    for (size_t i = 0; i < section.count * CELLS_MAX; i++)
        section.failed |= section.rows[i / CELLS_MAX].cells[i % CELLS_MAX].failed;
    if (section.failed) {
        section_done(&section);
        return -ENOMEM;
    }
    *ret = section;
    return 1;
}

void section_done(Section *section) {
    for (size_t i = 0; i < section->count * CELLS_MAX; i++)
        buffer_done(&section->rows[i / CELLS_MAX].cells[i % CELLS_MAX]);
    for (size_t i = 0; i < section->count; i++)
        json_decref(section->rows[i].examples);
    buffer_done(&section->subtitle);
    buffer_done(&section->footer);
    free(section->rows);
}
