#pragma once

/* The process of a job, from its birth in the right cgroup to its exec or its file call. */

#include "wire/message.h"

#define CHILD_FD_REPORT 3
/* A file call also has these two of init's. */
#define CHILD_FD_ROOT_BASE 4
#define CHILD_FD_ROOT_UPPER 5
#define CHILD_FD_BELL 4

/* Its stdin, stdout, stderr and report pipe. A command keeps no other descriptor. */
typedef struct ChildFds {
    int of[4];
    int bell; /* or -1; it goes to bell_start() */
} ChildFds;

/* `setup` is the keeper's first message. Returns the child's PID. */
pid_t child_start(const Message *setup, const Message *request, const ChildFds *fds, Error *error);
/* Takes what fork() or its like has just returned, and turns a failure into an Error. */
pid_t child_explain(pid_t forked, Error *error);
