#pragma once

/* The methods on volumes, and who holds which. That is read from the tasks' specs, so it survives a restart. */

#include "daemon/caller.h"
#include "daemon/manager.h"
#include "daemon/properties.h"
#include "wire/message.h"

int volume_create(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int volume_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int volume_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
void volumes_done(Manager *manager);

/* An Error unless a new task's volumes exist, and no other live task is in the way. */
int volumes_check(const Task *task, Error *error);
/* Has systemd decrypt their keys for the task's unit, where only cordon-setup can see them. */
void volumes_add_credentials(Properties *properties, const Message *spec);
