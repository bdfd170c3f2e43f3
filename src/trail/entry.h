#pragma once

/* From the fields of a journal entry, each NAME=VALUE, to its envelope and to a record.
 *
 * A record is a JSON object: "id" (of the task, or empty), "time_usec", "message", "priority", "labels", and each other
 * CORDON_ field under the rest of its name in lower case. All but the time, the labels and the lists "volumes" and
 * "read_only_paths" are strings, each one printable line. */

#include "trail/json.h"

typedef struct Word {
    char text[80];
} Word;

/* The short fields that say who wrote an entry, and of what. One that is missing or too long is empty. */
typedef struct Envelope {
    Word uid, gid, pid, boot, transport, unit, sent; /* journald vouches for these */
    Word task, event, identifier, sequence, owner_uid, keeper_uid, keeper_pid, gate_uid, gate_pid, seen;
} Envelope;

void envelope_add(Envelope *envelope, const char *data, size_t size);
/* The value of a Word that is all digits, or the fallback. */
uint64_t word_number(const Word *word, uint64_t fallback);
/* When it happened, as closely as is known. */
uint64_t envelope_time(const Envelope *envelope, uint64_t received);

json_t *entry_record_new(const Envelope *envelope, uint64_t time);
int entry_record_add(json_t *record, const char *data, size_t size);
/* A "gap" record, for those of its writer that are missing before this one. */
json_t *entry_gap_new(const json_t *record, const char *writer, uint64_t count);
/* Whether it tells of a denial, other than of a system call that ordinary programs try and then do without. */
bool entry_is_denial(const json_t *record);
