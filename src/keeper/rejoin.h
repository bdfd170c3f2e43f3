#pragma once

/* For a caller whose answer was lost with cordond, and who does not know a command's handle. */

#include "keeper/job.h"

/* The command that an earlier request with the same RequestId started, or NULL. */
Job *rejoin_find(const Keeper *keeper, const Message *request);
/* Notes in a new command what the two others need. */
int rejoin_remember(Job *job, const Message *request);
/* Adds an entry for each command that still has a handle. */
void rejoin_list(const Keeper *keeper, Draft *draft);
