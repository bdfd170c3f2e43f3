#pragma once

/* How setup turns into another program. */

#include "base/error.h"

int program_open(const char *path, Error *error);
/* Runs a program, which need not be in the new root, with exactly these descriptors and no environment. */
int program_become(int program, const char *const *argv, const int *fds, size_t count, Error *error);
