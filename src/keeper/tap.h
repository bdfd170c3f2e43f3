#pragma once

/* Joins a job's streams to the store: what a snapshot's job writes and what an import reads goes into an archive, and
 * the job of a rollback or a diff is given the parts of a chain that it asks for. */

#include "keeper/job.h"
#include "keeper/store.h"

typedef void TapHandler(Job *job);

struct Tap {
    Archive *sink, *source;
    Buffer fetch; /* the start of one */
    bool failed;
    Error error;
    TapHandler *on_end; /* once the job's outcome is known, and before any call is answered */
};

/* Starts a job of our own, which reads from the source and writes to the sink. Either may be NULL. `request` has the
 * fields for init, and is used up. */
int tap_start(Keeper *keeper, Operation operation, Draft *request, Archive *source, Archive *sink, TapHandler *on_end,
              Job **ret, Error *error);
/* Keeps a copy of the input of a job that has just started. */
int tap_copy_input(Job *job, Archive *sink, TapHandler *on_end);
Tap *tap_free(Tap *tap);

/* For channel.c. The second returns whether it took the data. */
void tap_input(Job *job, const char *data, size_t size);
bool tap_output(Channel *channel, const char *data, size_t size);
/* For outcome.c. Returns whether the job has had its record. */
bool tap_settle(Job *job);
