#pragma once

/* A fork is made as any task is, from its parent's options. Once it runs, and before it takes any call, it is given its
 * parent's files. */

#include "daemon/task.h"
#include "policy/profile.h"

/* Adds an option to those that a spec keeps for the task's forks. */
void fork_remember(Draft *options, const char *name, const char *value);
/* Applies the options that the parent was made with, and its limits, to its profile as that is now. Each is remembered.
 */
int fork_inherit(const Task *parent, uid_t caller, Profile *profile, const Limits *maximum, Draft *options,
                 Error *error);
/* Adds to a fork's spec, which must have the parent's root. */
int fork_complete_spec(const Task *parent, const char *snapshot, Draft *spec, Error *error);

/* Has the files passed to a task that was just claimed, and then answers the call. */
void fork_start(Task *task, sd_bus_message *call);
Fork *fork_free(Fork *fork);
