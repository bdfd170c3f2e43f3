#pragma once

#include "wire/message.h"

/* The variables that each command of a task starts with. */
int environment_build(const Message *spec, char ***ret);
