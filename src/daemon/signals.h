#pragma once

/* Signals. Each is broadcast, which the bus policy lets only root receive, and sent singly to every other connection
 * that has subscribed and may know of it. A policy cannot tell the two apart but by their sender, so the copies come
 * from the owner of SIGNALS_NAME. */

#include "daemon/caller.h"
#include "daemon/manager.h"

/* One of the manager's, about a task, for those whom caller_may() allows with the roles. */
void signal_emit(const Task *task, Role roles, const char *member, const char *types, ...);
/* The same for one of about that size which is already made. */
int signal_publish(const Task *task, Role roles, sd_bus_message *signal, uint64_t size);
/* PropertiesChanged for State, Result and Held. */
void signal_state(const Task *task);

/* Subscribe() and Unsubscribe(), of the manager and of a task. */
int signals_subscribe(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int signals_subscribe_task(Task *task, sd_bus_message *call, const Caller *caller, Error *error);
