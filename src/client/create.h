#pragma once

/* A task as the options of OPTIONS_TASK describe it. */

#include "client/arguments.h"
#include "client/client.h"

/* What can be checked before there is a task. */
int task_check_arguments(const Arguments *arguments, Error *error);
/* A bound task ends when the connection does. */
int task_create(sd_bus *bus, const Arguments *arguments, bool bound, Task *ret, Error *error);
/* Carries out --copy-in. */
int task_copy_in(const Task *task, const Arguments *arguments, Error *error);
