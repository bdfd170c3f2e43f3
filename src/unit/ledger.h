#pragma once

/* The few facts about a task that must outlast its keeper, in a file of fixed layout in the runtime directory. Setup
 * and then the keeper write it. cordon-sweep reads it for the stop record, and cordond so that it need never wait for a
 * keeper. It is gone with the task. */

#include "unit/timeline.h"

/* The values of both are stored: append only. */
typedef enum TaskState {
    TASK_STARTING,
    TASK_RUNNING,
    TASK_FROZEN,
    TASK_ENDED,
    TASK_STATE_COUNT,
} TaskState;

/* X(result, name, how a sentence about the task goes on) */
#define TASK_RESULTS(X) \
    X(NONE, "", "is running") \
    X(SETUP_FAILED, "setup-failed", "could not start") \
    X(FINISHED, "finished", "has finished") \
    X(STOPPED, "stopped", "was stopped") \
    X(ABANDONED, "abandoned", "was destroyed because its creator went away") \
    X(TIMEOUT, "timeout", "reached its time limit") \
    X(IDLE, "idle", "reached its idle time limit") \
    X(KILLED, "killed", "was killed") \
    X(FAILED, "failed", "failed") \
    X(DENIED, "denied", "was stopped because of a blocked connection") \
    X(DISK_FAILED, "disk-failed", \
      "was ended because its scratch could not be written: the host's disk is full or faulty") \
    X(INTERRUPTED, "interrupted", "was cut off when the host went down") \
    X(UNKNOWN, "unknown", "has ended, and the record of how was lost") \
    X(AUDIT, "audit", "was stopped to keep its audit trail whole")

typedef enum TaskResult {
#define X(result, name, phrase) RESULT_##result,
    TASK_RESULTS(X)
#undef X
    RESULT_COUNT,
} TaskResult;

const char *task_state_name(TaskState state);
const char *task_result_name(TaskResult result);
const char *task_result_phrase(TaskResult result);

/* Of start_recorded, while setup is writing that record. */
#define START_IN_DOUBT 2

#define LEDGER_VERSION 1

/* Later versions add to the end. */
typedef struct Ledger {
    uint32_t version, start_recorded, state, result;
    uint64_t started, started_monotonic;
    uint64_t commands, scratch_device, scratch_used, records_lost;
    char cause[512]; /* of a failure */
    uint64_t held;   /* it is frozen by an alarm */
    /* On the host's disk, by snapshots and by what was copied in. */
    uint64_t store_used;
    /* Who may write records. The stop record repeats it, in case the journal has dropped the start record. */
    uint32_t keeper_uid, keeper_pid, gate_uid, gate_pid;
    uint64_t ring_size;       /* 0 if the task is not watched */
    uint64_t keeper_finished; /* so records_lost is all that is missing */
    uint64_t guest_threads;   /* which the host's cgroups do not have */
    Timeline timeline;
} Ledger;

int ledger_write(int fd, const Ledger *ledger);
/* What cannot be read, or is out of range, is zero. */
Ledger ledger_read(const char *id);
