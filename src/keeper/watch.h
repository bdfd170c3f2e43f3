#pragma once

/* Notices when memory, processes or disk run out, names the limit, and ends the command that is to blame. The kernel
 * enforces all three by itself; this is what leaves the task usable afterwards. */

#include "keeper/keeper.h"

/* Looks now. `exited` is a job that has just done so, or NULL. */
void watch_check(Keeper *keeper, Job *exited);
/* Keeps looking for as long as any command has a process. */
void watch_wake(Keeper *keeper);
