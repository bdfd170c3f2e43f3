#include "policy/audit-level.h"

AuditLevel audit_level_by_name(const char *name) {
    AuditLevel level = 0;

    while (level < AUDIT_LEVEL_COUNT && strcasecmp(audit_level_name(level), name) != 0)
        level++;
    return level;
}

int audit_level_check(const char *name, Error *error) {
    if (audit_level_by_name(name) == AUDIT_LEVEL_COUNT)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not one of commands, full and strict", name);
    return 0;
}
