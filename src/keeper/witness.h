#pragma once

/* Records what the watcher's programs see of the task, and holds a strict task to its promise: it is frozen while the
 * journal is behind, and stopped when its budget or its ring runs out. */

#include "audit/describe.h"
#include "keeper/keeper.h"

/* Before the keeper is confined. */
int witness_start(Keeper *keeper);
/* Records what has happened so far. */
void witness_look(Keeper *keeper);
/* The same, with the repeats that were being folded, and the losses. It may end the task. */
void witness_settle(Keeper *keeper);
/* For a tier's own source. They do nothing unless the task is watched. */
void witness_record(Keeper *keeper, const Seen *seen);
void witness_lose(Keeper *keeper, Loss loss, uint64_t count);
/* Stops a strict task. The cause follows "because". */
void witness_overrun(Keeper *keeper, const char *cause);
/* After the task's last process. Returns the number of records that the journal has not heard of. */
uint64_t witness_finish(Keeper *keeper);
