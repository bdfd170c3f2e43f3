#pragma once

/* Has cordon-watch take the task on. It is asked early and heard last, because it must wait for the kernel. */

#include "audit/journal.h"
#include "unit/ledger.h"
#include "unit/watcher.h"

typedef struct Watching {
    Draft request;
    Stream stream;
    int result;
    Error cause;        /* why the task is not watched, though its level asks for that */
    bool hides_senders; /* from the gate, because the watcher sees a runtime in their place */
} Watching;

Watching watch_new(void);
void watch_done(Watching *watching);

/* Once the task's cgroups are there. */
int watch_ask(Watching *watching, const Message *spec, const char *cgroup, Error *error);
/* Waits for the answer, whose descriptors are then the stream's. */
int watch_hear(Watching *watching);
uint64_t watch_ring_size(const Message *spec);
/* Hears it, gives the keeper's two descriptors and sets the ledger's ring_size, and tells the gate. Without the
 * watcher, only a strict task fails. */
int watch_await(Watching *watching, const Message *spec, Stream *gate, int *keeper_fds, Ledger *ledger, Error *error);
/* A "lost" record, if the task is not watched as its level asks. */
void watch_record_absence(const Watching *watching, Journal *journal);
