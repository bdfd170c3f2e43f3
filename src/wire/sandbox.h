#pragma once

/* What setup, keeper and init agree on about gVisor's sandbox. */

#include <sys/syscall.h>

#include "base/macro.h"

#define GVISOR_PROGRAM "/usr/bin/runsc"

/* Before it starts a command, init makes this call with the command's handle, so that the trace shows whose the next
 * process is. The call is harmless and rare, and counts from PID 1 alone. */
#define SANDBOX_CALL_ANNOUNCE SYS_sched_rr_get_interval

/* The cgroup of all of runsc's processes. No command has the handle 0. */
#define SANDBOX_CGROUP "0"
/* Beyond MemoryMax=, for gVisor's kernel itself. Past that the host's kernel slows the sandbox down. */
#define SANDBOX_MEMORY (96 * MIB)

/* One of the processes in a MESSAGE_SIZES, with its resident memory. */
typedef struct ProcessSize {
    uint32_t pid, pages;
} ProcessSize;
#define PROCESS_SIZES_MAX 8192
