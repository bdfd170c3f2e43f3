#pragma once

/* What the gate tells the journal and the keeper. A task decides how much there is to tell, so each kind has an
 * allowance of its own: a flood of one kind cannot crowd out another, and what is left out is counted exactly. */

#include "audit/journal.h"
#include "base/allowance.h"
#include "policy/audit-level.h"
#include "policy/egress.h"
#include "wire/link.h"

typedef struct Reporter {
    Journal *journal;
    Link *keeper;
    AuditLevel level;
    bool overrun_reported;
    Allowance lookups, connections, refusals, packets, requests, secrets, questions, notices, alarms;
    uint64_t omitted; /* refusals that the keeper has not heard of */
    bool limit_reported[LIMIT_COUNT];
} Reporter;

/* A connection or a packet. */
typedef struct Attempt {
    const char *protocol;
    bool is_packet, has_ech;
    const Target *target;
    Address address; /* if it is known */
    const Verdict *verdict;
} Attempt;

typedef struct Traffic {
    const char *result;  /* open, closed, reset or unreachable */
    const char *failure; /* why it is unreachable */
    uint64_t sent, received, wall_usec;
} Traffic;

typedef struct Sentence {
    char text[1024];
} Sentence;

Sentence sentence_blocked(const Attempt *attempt);

/* Puts the journal under the task's budget and level. */
void report_guard(Reporter *reporter, const Message *spec);
/* Adds the process and the command, and writes it within the task's budget. */
void report_write(Reporter *reporter, Record *record, Origin origin);
/* The same, outside the budget, for what a person has decided. */
void report_write_always(Reporter *reporter, Record *record, Origin origin);

/* Whether a record of that kind may be written now. If not, it is counted as lost. */
bool report_may_record(Reporter *reporter, Allowance *allowance);

/* The name is any bytes. The address is what was answered, or NULL. */
void report_lookup(Reporter *reporter, Origin origin, const char *name, size_t size, const char *type,
                   const Address *address, const Verdict *verdict);
void report_connection(Reporter *reporter, const Attempt *attempt, const Traffic *traffic);
/* Call it before the task can see the refusal. */
void report_refusal(Reporter *reporter, const Attempt *attempt, bool is_alarm);
/* The part of that which is not the record. */
void report_to_keeper(Reporter *reporter, const Attempt *attempt, bool is_alarm);
/* Records the first time that a limit is reached, and gives the refusal. */
Verdict report_limit(Reporter *reporter, const Limits *limits, Limit limit);
/* Answers the keeper's MESSAGE_SYNC. */
void report_synced(Reporter *reporter, uint64_t id);
