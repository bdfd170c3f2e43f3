#pragma once

/* The kill switch. A block is a file, named after the agent or the owner's UID, so it holds from the moment of one
 * rename and across reboots, and holds even if what is in it, which only describes it, cannot be read. */

#include "daemon/caller.h"
#include "daemon/manager.h"
#include "wire/message.h"

/* ERROR_BLOCKED if the agent or the owner of a task's spec is. */
int block_check(const Message *spec, Error *error);

/* The methods. */
int block_add(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int block_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int block_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);

/* Drops the calls that wait for the user database. */
void blocks_done(Manager *manager);
