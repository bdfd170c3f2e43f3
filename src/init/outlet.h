#pragma once

/* A command's output that goes to its reader's pipe directly. The keeper hands that pipe over once much has passed
 * through it, and hears a CLOSE when all is delivered, which may be after the command's status. */

#include "init/job.h"

/* Further streams keep going through the keeper. */
#define OUTLETS_MAX 4

/* Answers a MESSAGE_OUTLET, which has brought the pipe. */
void outlet_open(Job *job, const Message *request, Stream *keeper);
bool outlet_has(const Job *job, int stream);
/* For a job that has exited. What its pipes hold now is still delivered. */
void outlets_leave(const Job *job);

/* What to wait for, and what to do when it has happened. */
void outlets_interest(struct pollfd waits[static OUTLETS_MAX]);
void outlets_transfer(const struct pollfd waits[static OUTLETS_MAX], Stream *keeper);
