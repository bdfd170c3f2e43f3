#include "audit/syscalls.h"

const char *syscall_name(uint32_t number, bool is_narrow) {
    return number < SYSCALL_NUMBERS && syscall_names[is_narrow][number][0] ? syscall_names[is_narrow][number] : NULL;
}

const char *syscall_rule(const char *name, const char *answer) {
    const SyscallRule *found = syscall_rules;

    while (found->name[0] && !(streq(found->name, name) && (!found->answer[0] || streq(found->answer, answer))))
        found++;
    if (found->name[0] && found->answer[0])
        return found->rule;
    /* A row without an answer is for a call that cordon allows. */
    return !found->name[0] && streq(answer, "ENOSYS") ? "not in seccomp's [Allow]" : "a filter of the process's own";
}
