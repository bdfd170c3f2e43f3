#pragma once

/* Why records are missing, and the "lost" records that say so. */

#include "audit/record.h"

/* X(loss, CORDON_REASON, how "N records were lost" goes on, what to say when their number is not known) */
#define LOSSES(X) \
    X(BUDGET, "budget", "over the task's budget", "The task's budget ran out") \
    X(RATE, "rate", "because they came too fast", "Records came too fast") \
    X(BUFFER, "buffer", "because a buffer overran", "A buffer overran") \
    X(JOURNAL, "journal", "because the journal did not take them in time", "The journal did not take records") \
    X(RESTART, "journal-restart", "with journald", "journald was restarted while records were on their way") \
    X(WATCHER, "watcher", "by the watcher", "The kernel skipped one of the watcher's programs, for some process") \
    X(KEEPER, "keeper", "with the keeper", "The keeper died before it had written the task's last moments") \
    X(SANDBOX, "sandbox", "because gVisor did not describe a program", "gVisor did not describe a program")

typedef enum Loss {
#define X(loss, reason, phrase, gap) LOSS_##loss,
    LOSSES(X)
#undef X
    LOSS_COUNT,
} Loss;

/* A count of 0 means that it is not known. */
Record loss_record(Loss loss, uint64_t count);
void loss_add_fields(Record *record, Loss loss, uint64_t count);
