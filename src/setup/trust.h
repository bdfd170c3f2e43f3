#pragma once

/* What makes a task's programs work with an inspecting gate, with no set-up: its CA in each place where a runtime looks
 * for one, and a credential helper that gives git the placeholders. All of it goes in the task's root on the stage. */

#include "wire/message.h"

int trust_install(const Message *spec, const char *certificate, Error *error);
