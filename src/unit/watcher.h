#pragma once

/* Where cordon-watch is, how to ask it, and what it keeps of a task.
 *
 * Its programs and maps are pinned, so they work on without it, in one directory for each build that still has tasks:
 *
 *   BUILD/rings, BUILD/tallies    the maps that hold each task's two, under the ID of its cgroup
 *   BUILD/task-ID-CGROUP          a task's Tally, pinned before it is put in those and unpinned after it is taken out
 *
 * One build clears up after another, so these names stay. */

#include "unit/layout.h"
#include "wire/stream.h"

#define WATCHER_UNIT "cordon-watch.service"
#define WATCHER_SOCKET "/run/cordon-watch/socket"
#define WATCHER_PINS "/sys/fs/bpf/cordon"
#define WATCHER_PIN_RINGS "rings"
#define WATCHER_PIN_TALLIES "tallies"
#define WATCHER_PIN_TASK "task-"
#define WATCHER_KERNEL_TYPES "/sys/kernel/btf/vmlinux"
/* Its unit's status line when nothing is wrong. */
#define WATCHER_STATUS_GOOD "its programs are attached"

/* The first answer waits for the programs to be loaded. */
#define WATCHER_PATIENCE_USEC (45 * USEC_PER_SEC)

/* The descriptors of its answer to MESSAGE_WATCH. */
enum {
    WATCHER_FD_RING,
    WATCHER_FD_TALLY,
    WATCHER_FD_COUNT,
};

/* Connects, and sends a request. -ENOENT if it is stopped, and -ECONNREFUSED if it is about to be restarted. */
int watcher_ask(Draft *request, Stream *ret, Error *error);
/* Waits for the answer. -ECONNRESET if it has died meanwhile. */
int watcher_await(Stream *stream, Message *ret, Error *error);

/* The ID of the task whose pin that is. */
Name watcher_task_of(const char *pin);
/* Takes a task out of the maps of every build. It waits for the kernel, some tens of milliseconds. */
int watcher_forget(const char *id);
bool watcher_is_running(void);
