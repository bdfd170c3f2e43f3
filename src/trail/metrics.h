#pragma once

/* Counts of what the records tell, and their text for Prometheus. The counts are a JSON object that can be stored: for
 * each owner's UID, each metric's name and each set of labels, a number. No label holds text that a task or a caller
 * chose, so the number of series is bounded by the host's users and profiles. */

#include "base/buffer.h"
#include "trail/judge.h"

/* The events that count even if they are no denial, ending in NULL. */
extern const char *const metrics_events[];

int metrics_count(json_t *counts, const json_t *record, uint64_t owner_uid);
/* Those of one owner, or of VIEWER_ALL. */
void metrics_format(const json_t *counts, uid_t viewer, Buffer *text);
