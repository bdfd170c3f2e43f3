#pragma once

/* One audit record, in the journal's native format. Every value is escaped to one printable line, so nothing that a
 * task chose can start a field of its own or drive a terminal. */

#include "audit/budget.h"
#include "audit/event.h"
#include "base/buffer.h"

/* A longer value is cut, and the record then says CORDON_TRUNCATED=1. */
#define RECORD_VALUE_MAX (256 * KIB)

typedef struct Record {
    AuditEvent event;
    int priority;
    bool truncated;
    Buffer fields;
    Portion portion; /* of the task's budget, which it is charged to */
} Record;

/* The format gives MESSAGE, which reads as a sentence. */
Record record_new(AuditEvent event, const char *format, ...) PRINTF(2, 3);
void record_done(Record *record);

/* Adds nothing for NULL. */
void record_text(Record *record, const char *field, const char *text);
void record_bytes(Record *record, const char *field, const char *data, size_t size);
void record_number(Record *record, const char *field, uint64_t number);
/* The field is CORDON_ and the key in upper case. */
void record_keyed_number(Record *record, const char *key, uint64_t number);
/* CORDON_VERDICT and CORDON_RULE. A denial has priority warning. */
void record_verdict(Record *record, bool allowed, const char *rule);
