#pragma once

/* Unpacks a task's archive on the host. cordonctl usually runs as root, and privilege must not parse what a task
 * chose, so the work is done by a child that can reach nothing but the directory. */

#include <signal.h>

#include "base/error.h"

/* As tree_unpack_as(). If a signal asks us to end, the child stops tidily and this fails; the signal is then pending,
 * so a caller that has more to tidy blocks extract_signals() first. */
int extract(int in, int directory, const char *only, const char *name, Error *error);
void extract_signals(sigset_t *ret);
