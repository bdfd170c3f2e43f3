#pragma once

/* Where the time went between the order of a task and its being ready for commands. */

#include "base/macro.h"

/* X(step, name), in the order in which they happen. The values are stored: append only. */
#define START_STEPS(X) \
    X(QUEUE, "queue") \
    X(SYSTEMD, "systemd") \
    X(CGROUPS, "cgroups") \
    X(NETWORK, "network") \
    X(SCRATCH, "scratch") \
    X(ROOT, "root") \
    X(GATE, "gate") \
    X(WATCHER, "watcher") \
    X(INIT, "init")

typedef enum StartStep {
#define X(step, name) STEP_##step,
    START_STEPS(X)
#undef X
    STEP_COUNT,
} StartStep;

/* Its name, its key in the Startup property, and that in the stop record. */
static const struct {
    const char *name, *key, *field;
} start_steps[STEP_COUNT] = {
#define X(step, name) {name, name "_usec", "startup_" name "_usec"},
    START_STEPS(X)
#undef X
};

/* In the ledger, so it has room for more steps. */
typedef struct Timeline {
    uint64_t mark; /* on the monotonic clock */
    uint64_t usec[16];
} Timeline;

/* Books the time from the mark until then, or until now, on a step. */
void timeline_book_until(Timeline *timeline, StartStep step, uint64_t then);
void timeline_book(Timeline *timeline, StartStep step);
