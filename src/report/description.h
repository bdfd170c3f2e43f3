#pragma once

/* A task as `status --json` gives it, put together from its start and stop records. */

#include <jansson.h>

#include "policy/limit.h"

/* A key of the Usage property, with the limit that bounds it. */
typedef struct UsageInfo {
    const char *key, *title;
    Quantity quantity;
    Limit limit;
} UsageInfo;

/* Ends with an empty row. */
extern const UsageInfo usage_info[];

json_t *description_new(void);
/* Other records change nothing. */
int description_apply(json_t *task, const json_t *record);
