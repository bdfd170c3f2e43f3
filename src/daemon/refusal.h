#pragma once

/* The records of refused calls. The first of a kind is written at once, and its repeats as one record with their count
 * when the period ends. Past a few kinds a period, a user's further refusals are only counted. So every refusal is in
 * the sum of CORDON_COUNT, and nobody can flood the journal. This does no I/O of its own. */

#include "audit/record.h"
#include "base/error.h"

#define REFUSAL_PERIOD_USEC (5 * USEC_PER_SEC)
#define REFUSAL_KINDS_PER_USER 32
#define REFUSAL_KINDS 256

typedef struct Refusal {
    uid_t uid;
    char caller[64], member[64];
    char target[64]; /* a task that the caller was told is not there */
    Error error;
} Refusal;

typedef void RefusalWriter(Record *record, void *userdata);

typedef struct RefusalFold {
    Refusal refusal;
    uint64_t repeats;
    uint64_t others; /* of that user, which found no room */
} RefusalFold;

typedef struct Refusals {
    RefusalWriter *write;
    void *userdata;
    RefusalFold *folds;
    size_t count;
    uint64_t others; /* of users who have no fold */
} Refusals;

/* Whether an Error is cordon's refusal, as against a mistake or a failure. */
bool error_is_refusal(const Error *error);

void refusals_add(Refusals *refusals, const Refusal *refusal);
/* Ends the period: writes the counts, and frees the memory. */
void refusals_flush(Refusals *refusals);
