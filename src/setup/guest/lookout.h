#pragma once

/* The guest runs a cordon-watch of its own. This keeps what that sees until the keeper asks for it. */

#include "audit/ring.h"
#include "machine/call.h"
#include "setup/watch.h"

typedef struct Lookout {
    Watching watching;
    int ring_fd; /* -1 if the task is not watched */
    Ring ring;
    Tally *tally;
    Buffer backlog; /* each sighting after its size */
    uint64_t overruns;
} Lookout;

/* Before this process leaves the root cgroup. */
int lookout_launch(Lookout *lookout, const Message *spec, Error *error);
/* Once the task's cgroups are there. If the watcher fails, the task runs unwatched, and the keeper learns why from its
 * first look. */
int lookout_await(Lookout *lookout, const Message *spec, const char *cgroup, Error *error);
void lookout_drain(Lookout *lookout);
int lookout_answer(Lookout *lookout, const Message *request, Draft *reply);
