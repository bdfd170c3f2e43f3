#pragma once

#include "wire/message.h"

/* Loads the seccomp programs that a message carries in a field. Their absence is an error. */
int confine_from_message(const Message *message, Field field);
