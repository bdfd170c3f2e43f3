#pragma once

/* The processes in gVisor's sandbox: follows the trace of its kernel, records their programs, and has init kill them.
 */

#include "audit/census.h"
#include "keeper/group.h"

int sandbox_start(Keeper *keeper);
/* Takes what the kernel has sent so far. */
void sandbox_look(Keeper *keeper);
bool sandbox_is_traced(void);
const Census *sandbox_census(void);

/* These take NULL for all commands. */
uint64_t sandbox_threads(const Group *group, bool with_doomed);
void sandbox_kill(Keeper *keeper, const Group *group);
/* Whether a process has outlived its killing by far. Time does not count while the sandbox stands still. */
bool sandbox_is_disobeying(bool is_still);
