#pragma once

/* Which lines of two texts differ, by Myers' algorithm in linear space. It is quadratic at worst, so it has a budget:
 * what is left when that runs out counts as changed, which gives a longer patch and never a wrong one. */

#include "base/macro.h"

#define LINES_MAX 2000000

typedef struct Line {
    const char *start;
    uint32_t size; /* with its newline, if it has one */
    uint32_t hash;
} Line;

typedef struct Lines {
    Line *items;
    bool *changed; /* with one more, which is false */
    size_t count;
} Lines;

/* -E2BIG past LINES_MAX. The text must outlast the Lines, and be smaller than 4G. */
int lines_split(Lines *lines, const char *text, size_t size);
void lines_done(Lines *lines);

/* Fills in `changed`, and takes the steps that it made from the budget. */
int lines_compare(Lines *old, Lines *new, uint64_t *budget);
