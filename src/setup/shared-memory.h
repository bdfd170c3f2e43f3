#pragma once

/* Files in /dev/shm and System V segments outlive the command that made them, so they must leave memory for the one
 * that removes them. */

#include "policy/limit.h"

#define SHARED_MEMORY_SYSCTL "/proc/sys/kernel"

int shared_memory_mount(const char *path, const Limits *limits, Error *error);
/* For this process's IPC namespace. `sysctl` is SHARED_MEMORY_SYSCTL. */
int shared_memory_limit_segments(int sysctl, const Limits *limits, Error *error);
/* Both, for a task that is built. This moves to the IPC namespace of that pidfd. */
int shared_memory_resize(int mount, int sysctl, int process, const Limits *limits, Error *error);
