#pragma once

/* Writes the records for a task's Sightings. The first of a fold is written at once, and remembered, so that the
 * repeats which the kernel counts can be written as one more. */

#include "audit/describe.h"

/* Takes over the Record. */
typedef void ScribeSink(Record *record, void *userdata);

typedef struct Scribe {
    ScribeSink *sink;
    void *userdata;
    bool (*revise)(Seen *seen, bool is_repeat, void *userdata); /* may be NULL; false drops the record */
    uint64_t epoch; /* CLOCK_REALTIME less CLOCK_MONOTONIC, in microseconds */
    uint64_t lost;  /* records that it could not make, for its owner to report and reset */
    struct Fold *folds[FOLD_SLOTS];
    __u64 marks[FOLD_SLOTS];
    bool is_marked;
} Scribe;

void scribe_done(Scribe *scribe);
/* A RingHandler. */
void scribe_take(const void *sighting, size_t size, void *scribe);
/* For a task that runs on: call it, drain the ring, and then settle. A fold that begins after this call is then left
 * for the next time, since its Sighting may still be in the ring. */
void scribe_mark(Scribe *scribe, const __u64 folds[static FOLD_SLOTS]);
/* Empties a Tally's folds, and writes their repeats. */
void scribe_settle(Scribe *scribe, __u64 folds[static FOLD_SLOTS], uint64_t monotonic_usec);
