#pragma once

/* What keeper and init agree on about a job: a command, or a file call in a process of its own. */

#include "wire/protocol.h"

typedef enum Operation {
    OPERATION_COMMAND,
    OPERATION_READ,
    OPERATION_WRITE,
    OPERATION_LIST, /* writes a message of entries to stdout */
    OPERATION_STAT, /* likewise */
    OPERATION_REMOVE,
    OPERATION_IMPORT,
    OPERATION_EXPORT,
    OPERATION_SAVE,    /* writes an archive of all the task's files to stdout */
    OPERATION_RESTORE, /* reads its ARCHIVEs with Fetches */
    OPERATION_DIFF,    /* likewise */
    OPERATION_COUNT,
} Operation;

/* A job writes this to its stderr, little-endian, and gets that part of its ARCHIVEs, laid end to end, on its stdin. */
typedef struct Fetch {
    uint64_t offset, length;
} Fetch;
#define FETCH_MAX (1 * MIB)

/* When a job exits, what is in its pipes is sent without waiting for credit, up to this much of each. */
#define STREAM_FINAL_MAX (4 * MIB)
#define ENTRIES_SIZE_MAX (4 * MIB)

#define TASK_USER "task"
#define TASK_HOME "/home/" TASK_USER
#define TASK_ROOT_HOME "/root"
#define TASK_WORKSPACE "/workspace"
/* If its gate opens TLS: the gate's CA, and the same with the host's. */
#define TASK_AUTHORITY "/etc/cordon/ca.pem"
#define TASK_BUNDLE "/etc/cordon/ca-bundle.pem"
/* With AsRoot=. */
#define TASK_APT_CONFIG "/etc/cordon/apt.conf"

/* The descriptors that cordon-init starts with, after /dev/null three times. */
enum {
    INIT_FD_KEEPER = 3,
    INIT_FD_COMMANDS_CGROUP,
    INIT_FD_TRANSFERS_CGROUP,
    /* If the root is an overlay, read-only: the root as it was at the start, and the overlay's upper directory. */
    INIT_FD_ROOT_BASE,
    INIT_FD_ROOT_UPPER,
    INIT_FD_COUNT,
};
