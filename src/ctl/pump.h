#pragma once

/* Carries the caller's stdin, stdout and stderr to and from a job. Each stream has a thread that simply blocks: the
 * caller's descriptors are shared with other processes, so they must not be made non-blocking, and a stream that stalls
 * must hold up nothing else. The threads take no signal and no lock. One that is stuck is left to end with the process,
 * so there is one set of pumps, and it is never freed. */

#include "client/client.h"

/* Takes over the job's pipes. A stream gets its thread from the event loop, once it has something to carry. Gives a
 * descriptor that becomes readable when stdout and stderr have both ended. */
int pumps_start(Job *job, sd_event *event, Error *error);
/* Leaves the rest of stdin to whoever reads it next. */
void pumps_stop_input(void);
/* Grows whenever output is delivered. */
uint64_t pumps_progress(void);
/* Fails if a stream was cut short for another reason than that its reader left. */
int pumps_check(Error *error);
