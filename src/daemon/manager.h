#pragma once

/* cordond's one object. It holds no state that is not also in the tasks' runtime directories, and it never waits for a
 * task: every request is sent on, and answered when the keeper's answer comes. */

#include <systemd/sd-bus.h>

#include "audit/journal.h"
#include "daemon/caller.h"
#include "daemon/filter-cache.h"
#include "daemon/queue.h"
#include "daemon/refusal.h"

#define BUS_NAME "io.cordon1"
/* The bus policy keeps our broadcasts from users by this name, which unlike BUS_NAME we hold from start to exit. */
#define BROADCAST_NAME BUS_NAME ".Daemon"
#define SIGNALS_NAME BUS_NAME ".Signals"
#define MANAGER_PATH "/io/cordon1"
#define MANAGER_INTERFACE BUS_NAME ".Manager"
#define TASK_PATH_PREFIX MANAGER_PATH "/task"
#define TASK_INTERFACE BUS_NAME ".Task"

typedef struct Approval Approval;
typedef struct Blocking Blocking;
typedef struct Change Change;
typedef struct Emptying Emptying;
typedef struct Import Import;
typedef struct Pool Pool;
typedef struct Reader Reader;
typedef struct Task Task;
typedef struct VolumeCreation VolumeCreation;

/* See pool.h. */
typedef struct Pools {
    TAILQ_HEAD(, Pool) all; /* the last to be used first */
    TAILQ_HEAD(, Emptying) emptyings;
    sd_event_source *timer;
    bool is_woken;      /* the timer is set for a change */
    uint64_t due_since; /* while claims put it off */
} Pools;

typedef struct Manager {
    sd_event *event;
    sd_bus *bus;
    TAILQ_HEAD(, Task) tasks;         /* oldest first */
    TAILQ_HEAD(, Approval) approvals; /* likewise */
    TAILQ_HEAD(, Change) changes;     /* of secrets */
    TAILQ_HEAD(, VolumeCreation) volume_creations;
    TAILQ_HEAD(, Import) imports;
    TAILQ_HEAD(, Reader) readers;
    TAILQ_HEAD(, Blocking) blockings;
    Journal *journal; /* for what belongs to no task */
    Refusals refusals;
    sd_event_source *refusal_timer;
    FilterCache filters;
    Queue queue;
    Pools pools;
    uint64_t next_cpu;
    sd_event_source *drain; /* once it has been told to exit */
    uint64_t drain_deadline;
} Manager;

int manager_start(Manager *manager, Error *error);
/* Lets go of the tasks, which run on. */
void manager_done(Manager *manager);

/* Writes a Record that belongs to no task. The second argument is the Manager. */
RefusalWriter manager_record;

Task *manager_find(const Manager *manager, const char *id);
/* Each owner has names of their own. A name means a live task before one that has ended. */
Task *manager_find_named(const Manager *manager, uid_t owner, const char *name);
/* By ID, by the name of one of the caller's own, or by a name that only one other owner uses. They need one of the
 * roles for it, and a task that they may not see is not there. */
int manager_get_task(const Manager *manager, const Caller *caller, Role roles, const char *id, Task **ret,
                     Error *error);
uid_t manager_owner_of(const Task *task);
