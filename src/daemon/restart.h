#pragma once

/* What spares callers a restart of cordond. The bus loses a call whose receiver exits, so on SIGTERM cordond first
 * finishes what it can. And a caller who did lose one can repeat it, with the same RequestId, and nothing is done
 * twice.
 */

#include "daemon/caller.h"
#include "daemon/manager.h"
#include "wire/message.h"

int restart_watch_signals(Manager *manager);

/* If the caller has a task from an earlier call with this RequestId, answers as that call would have been, and returns
 * 1. `command` is that of a Run, or NULL. */
int restart_rejoin(Manager *manager, const char *request, Draft *command, sd_bus_message *call, const Caller *caller,
                   Error *error);
