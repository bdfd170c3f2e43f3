#pragma once

/* Which journal entries are cordon's own, and who may see them. No I/O.
 *
 * Any local user can write a field named CORDON_*, but the kernel tells journald the UID and the PID of the sender. So
 * an entry is genuine if root wrote it, or if it comes from a process that root's start record names, in the same boot
 * and before root's stop record. The UID alone would not do: the task's commands run under the keeper's, and systemd
 * hands the gate's to another unit as soon as the gate is gone. Unless the start record gives its PID, the keeper is
 * the process that wrote that record, after it has dropped its privilege. */

#include <sys/types.h>

#include "trail/entry.h"

/* As a viewer: every owner's records may be seen. */
#define VIEWER_ALL ((uid_t) -1)

typedef struct Judge {
    json_t
        *tasks; /* by ID, what is known of each between its start and its stop; it can be stored and taken up again */
    uid_t viewer;
    bool skipping; /* not every entry is shown to it, so a jump in a writer's numbers means nothing */
} Judge;

typedef struct Judgement {
    bool shown;         /* it is genuine, no repeat, and the viewer's */
    const char *writer; /* "root", "keeper", "recorder" or "gate" */
    uint64_t owner;     /* a UID, or UNLIMITED if it is not known */
    uint64_t missing;   /* records of this writer, just before this one */
} Judgement;

/* Takes entries in the journal's order. */
int judge_entry(Judge *judge, const Envelope *envelope, Judgement *ret);
/* Takes the start and stop records that are still to come, in order; `started` is an object, empty at first. A stop
 * record names the same processes, so it stands in for a start record that the journal has rotated away. */
int judge_look_ahead(Judge *judge, json_t *started, const Envelope *envelope);
/* Entries have been left out, so the next of each writer starts its count anew. */
void judge_resume(Judge *judge);
/* A task that a power cut ended has no stop record. */
void judge_forget_other_boots(Judge *judge, const char *boot);
