#pragma once

/* Runs one command in a task as if it were a local one. */

#include "client/arguments.h"
#include "client/client.h"

/* Returns its exit status, once its output is delivered. `details` gets the members of Wait's, as soon as they are
 * known, so also if something fails afterwards. `is_last` asks for Spawn's option Last. */
int command_run(const Task *task, char *const *argv, const Arguments *arguments, bool is_last, json_t *details,
                Error *error);
