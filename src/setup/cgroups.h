#pragma once

/* The cgroups below the unit's: see unit/layout.h. The limits stay root's, so that only the freezer, the commands'
 * own cgroups and the lifting of the I/O limit are in the dynamic user's hands. */

#include "policy/limit.h"
#include "setup/privilege.h"

/* Builds them, moves this process to the supervisor's, and gives it a cgroup namespace rooted at the unit's. */
int cgroups_build(const char *unit, const Limits *limits, User user, Error *error);
int cgroups_limit_io(const char *unit, const Limits *limits, dev_t device, Error *error);
/* For cgroups that are built. `unit` is the directory. */
int cgroups_limit(int unit, const Limits *limits, Error *error);
int cgroups_limit_io_at(int unit, const Limits *limits, dev_t device, Error *error);
