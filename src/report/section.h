#pragma once

/* A summary as tables of text, which the screen and the page both show. Each has as many rows as there is room for, and
 * says what it leaves out. */

#include "base/quantity.h"
#include "report/paint.h"
#include "trail/json.h"

#define CELLS_MAX 5

typedef enum Room {
    ROOM_SCREEN,
    ROOM_PAGE
} Room;

typedef struct Row {
    Tone tone;
    unsigned depth; /* in a tree */
    Buffer cells[CELLS_MAX];
    json_t *examples; /* texts that a page may unfold */
    int share;        /* of a limit, in percent; or -1 */
} Row;

typedef struct Section {
    const char *name, *title;
    const char *heads[CELLS_MAX]; /* one that starts with '>' is of numbers */
    unsigned main;                /* the cell that has the row's subject */
    const char *empty;            /* what to say without rows, or NULL to leave it out */
    Tone tone;
    Buffer subtitle, footer;
    Row *rows;
    size_t count, limit;
    Room room;
    bool failed;
} Section;

/* Builds the section with that index, in the order in which they are shown. 0 past the last. */
int section_build(const json_t *report, size_t index, Room room, Section *ret);
void section_done(Section *section);

/* "finished", "running" and so on. */
Tone report_tone(const json_t *report);
const char *report_outcome(const json_t *report);
/* NULL past the end. */
const json_t *report_item(const json_t *report, const char *list, size_t index);
/* The sum of a member over the items of a list, with those that were omitted if it is "count". */
uint64_t report_total(const json_t *report, const char *list, const char *member);

/* For the builders. */
typedef void SectionBuilder(Section *section, const json_t *report);
SectionBuilder section_denials, section_losses, section_limits, section_resources, section_programs, section_files;
SectionBuilder section_transfers, section_hosts, section_secrets, section_approvals, section_others;
/* NULL once the section is full. */
Row *section_row(Section *section, Tone tone);
/* A list of texts, with commas. */
void append_list(Buffer *buffer, const json_t *texts);
/* "1 file", "2 files". */
void append_count(Buffer *buffer, uint64_t count, const char *noun);
