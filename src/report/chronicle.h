#pragma once

/* What a page needs of a task's records beside their summary: when each came, and the first of each kind. */

#include "base/buffer.h"
#include "trail/json.h"

typedef enum Lane {
    LANE_DENIED,
    LANE_ALERTS,
    LANE_PROGRAMS,
    LANE_FILES,
    LANE_NETWORK,
    LANE_OTHER,
    LANE_COUNT
} Lane;

/* Each lane has its own room for lines, so that a flood of files cannot push a denial off the page. */
#define CHRONICLE_LINES_MAX 500

/* A zeroed one is empty. */
typedef struct Chronicle {
    Buffer times[LANE_COUNT]; /* of uint64_t */
    size_t kept[LANE_COUNT];
    json_t *lines;
    uint64_t first, last, total;
    bool failed;
} Chronicle;

void chronicle_done(Chronicle *chronicle);
void chronicle_add(Chronicle *chronicle, const json_t *record);

/* As HTML: a chart with a lane for the summary's commands and for each kind of record, and the list. */
void chronicle_write_chart(const Chronicle *chronicle, const json_t *report, Buffer *page);
void chronicle_write_list(const Chronicle *chronicle, Buffer *page);
