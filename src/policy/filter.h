#pragma once

/* Compiles the seccomp policies in policy/ (see task.seccomp for their format). wire/confine.h loads the result. */

#include "wire/message.h"

extern const char task_seccomp[], command_seccomp[], keeper_seccomp[], gate_seccomp[], root_seccomp[], gvisor_seccomp[];

/* Adds the policy's programs to the Draft, as values of the field, in the order in which to load them. `calls` and
 * `families` are a profile's SystemCallAllow= and AddressFamilyAllow=. */
int filter_compile(const char *policy, char *const *calls, char *const *families, Draft *draft, Field field,
                   Error *error);

/* Check one word of SystemCallAllow= and of AddressFamilyAllow=. */
int filter_check_widening(const char *word, Error *error);
int filter_check_family(const char *word, Error *error);
