#pragma once

/* Reads the audit records that a Query asks for from the journal, and only genuine ones: judge.h says which those are,
 * and entry.h what a record looks like. Where a writer's numbers jump there is a "gap" record, whatever kinds of record
 * were asked for. */

#include "trail/query.h"

typedef struct Trail Trail;

/* Borrows the Query. A name means the latest task that had it. */
int trail_open(const Query *query, Trail **ret, Error *error);
Trail *trail_free(Trail *trail);
DEFINE_CLEANUP(Trail *, trail_free)

/* 1 and the next record, or 0 if there is none yet. */
int trail_next(Trail *trail, json_t **ret, Error *error);
/* Blocks until there may be more. Returns 1 if instead nobody reads from the output any more. */
int trail_wait(Trail *trail, int output, Error *error);
/* Takes note of new and removed files, without blocking. */
int trail_refresh(Trail *trail, Error *error);
/* Once trail_next() has given 0: whether that was all, because the trail is not followed or its task has ended. */
bool trail_has_ended(const Trail *trail);
