#pragma once

/* What `cordonctl top` shows: tasks in the form of `status --json`, with their rates, and the latest denials. */

#include "report/paint.h"

typedef enum SortOrder {
    SORT_CPU,
    SORT_MEMORY,
    SORT_AGE
} SortOrder;

/* A zeroed one is empty. */
typedef struct Dashboard {
    json_t *tasks, *denials;
    SortOrder order;
} Dashboard;

void dashboard_done(Dashboard *dashboard);
/* Takes a new look at the tasks. Each gains "cpu_percent", "io_read_bytes_per_sec" and "io_write_bytes_per_sec": since
 * the look before, or for a task that was not in that, since its start. */
int dashboard_update(Dashboard *dashboard, const json_t *tasks);
void dashboard_add_denial(Dashboard *dashboard, const json_t *record);
/* In at most that many lines, or with 0 in as many as it takes. */
void dashboard_paint(const Dashboard *dashboard, size_t lines, Canvas *canvas);
