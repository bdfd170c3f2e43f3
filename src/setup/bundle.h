#pragma once

/* What runsc reads: an OCI bundle, and the trace points that it is to send to the keeper. Paths are in runsc's root. */

#include "policy/limit.h"

#define BUNDLE_TASK "/task"
#define BUNDLE_TRACE "/trace.json"
/* An abstract socket, in the task's network namespace. The sandbox has Unix sockets of its own, and cannot reach it. */
#define BUNDLE_TRACE_SOCKET "cordon-trace"
/* In the task's root. */
#define BUNDLE_PROGRAMS "/dev/.cordon"

/* Writes both files into the directory that will be runsc's root. */
int bundle_write(const Message *spec, const char *root, Error *error);
