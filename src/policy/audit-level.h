#pragma once

/* How much of a task is recorded: a profile's Audit=. */

#include "wire/message.h"

/* From the least to the most. The values cross the wire, where a spec without one means the first. */
typedef enum AuditLevel {
    AUDIT_LEVEL_COMMANDS, /* what comes through the API, and what the gate sees */
    AUDIT_LEVEL_FULL,     /* and what the watcher sees */
    AUDIT_LEVEL_STRICT,   /* and the task is held or stopped before any of it is lost */
    AUDIT_LEVEL_COUNT,
} AuditLevel;

static inline const char *audit_level_name(AuditLevel level) {
    return (const char *const[]){"commands", "full", "strict"}[level];
}

static inline AuditLevel audit_level_of(const Message *spec) {
    return (AuditLevel) MIN(message_number(spec, FIELD_AUDIT, AUDIT_LEVEL_COMMANDS), AUDIT_LEVEL_STRICT);
}

int audit_level_check(const char *name, Error *error);
/* AUDIT_LEVEL_COUNT if there is none. */
AuditLevel audit_level_by_name(const char *name);
