#pragma once

/* The caller's terminal, while a command runs on one of the task's own. */

#include <sys/ioctl.h>

#include "base/macro.h"

/* False if none of stdin, stdout and stderr is a terminal that knows its size. */
bool terminal_size(struct winsize *ret);
/* Puts stdin into raw mode, if it is a terminal. False if that has to wait, because we are a background job. */
bool terminal_make_raw(void);
/* Also runs by itself when a signal kills the process. */
void terminal_restore(void);
