#pragma once

/* A call of Run() or CreateTask(): a profile and a caller's options become a task's specification. */

#include "daemon/caller.h"
#include "daemon/manager.h"
#include "policy/limit.h"

/* On success the new task answers the call. */
int order_place(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
/* The same for Fork(), whose options come on top of the parent's. */
int order_fork(Task *parent, sd_bus_message *call, const Caller *caller, Error *error);

/* What every spec has of its own. */
int order_add_id(Draft *spec, Error *error);
void order_add_processors(Manager *manager, const Limits *limits, Draft *spec);
