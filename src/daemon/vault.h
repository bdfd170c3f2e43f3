#pragma once

/* Stored secrets. Each is a systemd credential, encrypted under the host's key, in a file named after its credential:
 * "UID.NAME". cordond cannot decrypt one. systemd does that, for the gate that is granted it. */

#include "daemon/caller.h"
#include "daemon/manager.h"
#include "policy/grant.h"
#include "unit/layout.h"

Name vault_path(const char *credential);
bool vault_has(const char *credential);
/* An Error if one is neither stored nor minted. */
int vault_check(const Grants *grants, Error *error);

/* The methods. Setting and removing are answered when every running task has the change. */
int vault_set(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int vault_remove(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int vault_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);

/* A gate has answered, or is gone. */
void vault_progress(Manager *manager);
void vault_done(Manager *manager);
