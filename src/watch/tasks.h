#pragma once

/* The tasks in the programs' maps. All that is known of them is pinned, so a restart changes nothing. */

#include "watch/programs.h"

/* When it returns, every program sees the task. The caller closes the descriptors, also after a failure. */
int tasks_add(const Programs *programs, const Message *request, int fds[static WATCHER_FD_COUNT], Error *error);
/* Forgets one task that has ended. Returns whether there was one. */
bool tasks_forget_one(void);
/* Tells each that the kernel has skipped a program. */
void tasks_note_skip(const Programs *programs);
size_t tasks_count(const Programs *programs);
