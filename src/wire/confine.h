#pragma once

#include "wire/message.h"

/* Loads the seccomp programs that a message carries in a field. Their absence is an error. */
int confine_from_message(const Message *message, Field field);
/* Keeps the process to that many of its processors, so that nproc, and every build that asks it, sees the CPU limit. */
int confine_to_cpus(uint64_t first, uint64_t wanted);
