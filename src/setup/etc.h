#pragma once

#include "setup/privilege.h"

/* Fills /etc in the task's root on the stage: a few generated files, and what policy/host-etc.list names. */
int etc_build(const Message *spec, User user, Error *error);
