#pragma once

/* A task's numeric limits. One row in limit.c makes a profile key, a ceiling, an option, a field of the start record
 * and an entry of the Limits property. */

#include "base/quantity.h"
#include "wire/message.h"

/* The order crosses the wire: append only. */
typedef enum Limit {
    LIMIT_MEMORY,
    LIMIT_CPU,
    LIMIT_PROCESSES,
    LIMIT_DESCRIPTORS,
    LIMIT_SCRATCH,
    LIMIT_READ_BANDWIDTH,
    LIMIT_WRITE_BANDWIDTH,
    LIMIT_READ_IOPS,
    LIMIT_WRITE_IOPS,
    LIMIT_RUNTIME,
    LIMIT_IDLE,
    LIMIT_COMMANDS,
    LIMIT_COLLECT,
    LIMIT_CONNECTIONS,
    LIMIT_OPEN_CONNECTIONS,
    LIMIT_BYTES_SENT,
    LIMIT_BYTES_RECEIVED,
    LIMIT_HOLD,
    LIMIT_APPROVAL,
    LIMIT_SNAPSHOTS,
    LIMIT_AUDIT_RECORDS,
    LIMIT_AUDIT_SIZE,
    LIMIT_COUNT,
} Limit;

typedef struct LimitInfo {
    const char *section, *key; /* in a profile; the key also names the option */
    const char *name;          /* in the Limits property, in JSON and, in upper case, in the journal */
    const char *noun;          /* "the … limit" */
    Quantity quantity;
    uint64_t fallback, minimum, maximum;
} LimitInfo;

extern const LimitInfo limit_info[LIMIT_COUNT];

typedef struct Limits {
    uint64_t of[LIMIT_COUNT];
} Limits;

/* LIMIT_COUNT if there is none. */
Limit limit_by_key(const char *key);
int limit_parse(Limit limit, const char *text, uint64_t *ret, Error *error);

Limits limits_default(void);
/* How many processors the CPU limit spans. */
uint64_t limits_cpu_count(const Limits *limits);
void limits_to_draft(const Limits *limits, Draft *draft);
Limits limits_from_message(const Message *message);
/* The same, for another field than FIELD_LIMITS. */
void limits_to_field(const Limits *limits, Draft *draft, Field field);
Limits limits_from_value(Value value);
