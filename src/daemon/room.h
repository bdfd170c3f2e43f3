#pragma once

/* A keeper's snapshots and copies count against the quotas. It is told how large they may grow with each request that
 * adds to them, and again each time it reports that they have. */

#include "daemon/task.h"

/* Adds FIELD_ROOM. */
void room_grant(const Task *task, Draft *request);
/* After a keeper's report, with what its ledger said before. */
void room_update(Task *task, uint64_t used_before);
