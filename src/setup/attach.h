#pragma once

#include "setup/privilege.h"

/* Mounts the spec's volumes and ReadOnlyPaths= into the task's root on the stage. */
int attach_all(const Message *spec, const char *cgroup, User user, Error *error);
