#pragma once

/* The metrics' counts, kept in a file with the place in the journal up to which they go. Each call reads only what is
 * new, and a count does not fall when the journal forgets old records. */

#include "base/error.h"
#include "trail/metrics.h"

/* Brings the counts in that directory up to date, and appends the text of those that the viewer may see. */
int tally_update(const char *directory, uid_t viewer, Buffer *text, Error *error);
