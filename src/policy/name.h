#pragma once

/* The forms of the names that callers choose. Each check's Error says what is wrong and what is allowed. */

#include "base/error.h"

#define TASK_ID_LENGTH 12
#define NAME_LENGTH_MAX 63
#define LABELS_MAX 32
#define LABEL_VALUE_MAX 255
#define ENVIRONMENT_COUNT_MAX 1024
#define ENVIRONMENT_SIZE_MAX (512 * KIB)

bool task_id_is_valid(const char *id);
/* For a task, an agent, a profile or a label's key; `what` says which. */
int name_check(const char *what, const char *name, Error *error);
/* KEY=VALUE. */
int label_check(const char *label, Error *error);
int variable_check(const char *assignment, Error *error);
/* Adds to a task's environment, within the limits. */
int environment_assign(char ***environment, const char *assignment, Error *error);
