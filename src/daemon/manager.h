#pragma once

/* cordond's one object. It holds no state that is not also in the tasks' runtime directories, and it never waits for a
 * task: every request is sent on, and answered when the keeper's answer comes. */

#include <systemd/sd-bus.h>

#include "daemon/caller.h"
#include "daemon/filter-cache.h"
#include "daemon/queue.h"

#define BUS_NAME "io.cordon1"
#define MANAGER_PATH "/io/cordon1"
#define MANAGER_INTERFACE BUS_NAME ".Manager"
#define TASK_PATH_PREFIX MANAGER_PATH "/task"
#define TASK_INTERFACE BUS_NAME ".Task"

typedef struct Approval Approval;
typedef struct Change Change;
typedef struct Reader Reader;
typedef struct Task Task;
typedef struct VolumeCreation VolumeCreation;

typedef struct Manager {
    sd_event *event;
    sd_bus *bus;
    TAILQ_HEAD(, Task) tasks;         /* oldest first */
    TAILQ_HEAD(, Approval) approvals; /* likewise */
    TAILQ_HEAD(, Change) changes;     /* of secrets */
    TAILQ_HEAD(, VolumeCreation) volume_creations;
    TAILQ_HEAD(, Reader) readers;
    FilterCache filters;
    Queue queue;
    uint64_t next_cpu;
    sd_event_source *drain; /* once it has been told to exit */
    uint64_t drain_deadline;
} Manager;

int manager_start(Manager *manager, Error *error);
/* Lets go of the tasks, which run on. */
void manager_done(Manager *manager);

/* By ID or by name. A name means a live task before one that has ended. */
Task *manager_find(const Manager *manager, const char *id);
/* The same for a caller, who needs one of the roles for it. A task that they may not see is not there. */
int manager_get_task(const Manager *manager, const Caller *caller, Role roles, const char *id, Task **ret,
                     Error *error);
uid_t manager_owner_of(const Task *task);
