#pragma once

/* System calls by number, and the rules that refuse them. tools/syscall-table makes the tables at build time, so that a
 * keeper need not load libseccomp. */

#include "base/macro.h"

/* NULL if the build's libseccomp does not know it. */
const char *syscall_name(uint32_t number, bool is_narrow);
/* What made seccomp answer a call with an errno of that name, or "none". */
const char *syscall_rule(const char *name, const char *answer);

#define SYSCALL_NUMBERS 640
#define SYSCALL_NAME_SIZE 32

typedef struct SyscallRule {
    char name[SYSCALL_NAME_SIZE], answer[16], rule[64];
} SyscallRule;

extern const char syscall_names[2][SYSCALL_NUMBERS][SYSCALL_NAME_SIZE];
/* It ends with an empty name. */
extern const SyscallRule syscall_rules[];
