#pragma once

/* Reads audit records from the journal, and only genuine ones. Any local user can write a field named CORDON_*, but
 * journald vouches for _UID. So a record counts if root wrote it, or if it comes from the keeper's or the gate's UID
 * that root's start record names, in the same boot and before root's stop record; the UIDs are reused after that.
 *
 * A record is a JSON object: "id" (of the task), "time_usec", "message", "labels", and each other CORDON_ field under
 * the rest of its name in lower case, as a string. */

#include <jansson.h>

#include "base/error.h"

typedef struct Trail Trail;

/* The records of one task, by ID or name, or of all for NULL. A name means the latest task that had it. */
int trail_open(const char *task, uint64_t since_usec, Trail **ret, Error *error);
Trail *trail_free(Trail *trail);
DEFINE_CLEANUP(Trail *, trail_free)

/* 1 and the next record, or 0 if there is none yet. */
int trail_next(Trail *trail, json_t **ret, Error *error);
/* Blocks until there may be more. */
int trail_wait(Trail *trail, Error *error);
/* Whether the trail is one task's, and that can have no more records. */
bool trail_has_ended(const Trail *trail);
