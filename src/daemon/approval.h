#pragma once

/* The queue of what waits for a person: requests and connections that a gate holds, and actions that a framework asks
 * about. Nothing in it survives cordond, whose death is a no. */

#include "daemon/caller.h"
#include "daemon/manager.h"
#include "wire/message.h"

/* A gate's MESSAGE_ASK and MESSAGE_WITHDRAW. */
int approval_add(Task *task, const Message *ask);
void approval_withdraw(Task *task, uint64_t number);
/* Drops those of a task's gate, or with `all`, every one of the task's. */
void approvals_drop(Task *task, bool all);

/* The methods. */
int approval_request(Task *task, sd_bus_message *call, const Caller *caller, Error *error);
int approval_decide(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int approval_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
