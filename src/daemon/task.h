#pragma once

/* cordond's side of a task: the connection to its keeper, and the calls that wait for an answer. */

#include "audit/journal.h"
#include "daemon/departure.h"
#include "daemon/gate.h"
#include "daemon/method.h"
#include "daemon/standby.h"
#include "daemon/tenant.h"
#include "unit/layout.h"
#include "unit/ledger.h"
#include "wire/link.h"

typedef struct Fork Fork;

typedef enum Phase {
    PHASE_QUEUED,
    PHASE_STARTING,  /* systemd has been asked, and the keeper has not yet confirmed our claim */
    PHASE_CONNECTED, /* the ledger has the rest */
    PHASE_LEAVING,   /* the keeper is gone, and the unit is following it */
} Phase;

/* A bus call that the keeper has yet to answer, or with no method, one of Stop(). */
typedef struct Pending {
    uint64_t id;
    sd_bus_message *call;
    const Method *method;
    Charge charge;
    TAILQ_ENTRY(Pending) link;
} Pending;

struct Task {
    Manager *manager;
    Spec spec; /* whole until the unit starts, then only its identity */
    Name path;
    Phase phase;
    Ledger ledger;
    Ticket ticket;
    Standby standby;
    bool announced; /* callers know of it */
    bool abandoned; /* its creator has left the bus, or has the answer to their Run */

    sd_bus_message *creation; /* the Run or CreateTask that waits */
    Charge charge;            /* for that */
    Draft command;            /* of a Run */
    Error failure;
    bool built; /* its keeper waits to be claimed */
    Link *startup, *keeper;
    Gate gate;
    Fork *fork;       /* while it gets its parent's files */
    Journal *journal; /* once we have had something to record */
    sd_bus_slot *systemd_call;
    Departure creator;
    sd_event_source *timer;

    uint64_t last_id;
    TAILQ_HEAD(, Pending) pending;
    TAILQ_ENTRY(Task) link;
};

/* Queues a task, and takes over both Drafts. `command` is empty unless the call is a Run. */
int task_create(Manager *manager, Draft *spec, Draft *command, sd_bus_message *call, Error *error);
/* One that is admitted already, and has yet to be launched. */
int task_create_standby(Manager *manager, Draft *spec, Pool *pool, Task **ret, Error *error);
/* A standby takes over the creator and the admission of a queued task, and frees that, also on failure. */
int task_succeed(Task *task, Task *order);
/* Finds a task that an earlier cordond started. NULL if it cannot tell whose it is. */
Task *task_recover(Manager *manager, const char *id);
void task_free(Task *task);

/* Whether it holds its name. */
bool task_is_live(const Task *task);
/* Starts the unit of a queued task. On failure, the caller has been told and the task is freed. */
int task_launch(Task *task);
/* Claims a task that is starting, if it is built and its gate has its secrets. Both may free it. */
void task_check_ready(Task *task);
void task_fail(Task *task, const char *cause);
/* Answers the creator of a task that is queued or starting with the Error, and ends it. This may free it. */
void task_refuse(Task *task, const Error *error);
/* Frees it, and tells everyone, if nothing of it is left. */
void task_check_gone(Task *task);

/* Its creator has learned its ID, and unless it is bound to them, may leave. */
void task_release_creator(Task *task);

/* Such options cost room in /run, which is checked at a cold start. */
bool task_has_large_options(const Task *task);

/* For task-launch.c and standby.c. Only a standby's claim has fields. */
int task_connect_keeper(Task *task);
int task_claim(Task *task, Draft *claim);
/* Replaces its spec with the identity of this one, which may be the same. */
int task_keep_identity(Task *task, const Message *spec);
/* The first cause is the one that the creator hears. */
void task_note_failure(Task *task, const char *format, ...) PRINTF(2, 3);
/* There is no keeper to talk to any more. This may free the task. */
void task_leave(Task *task);
LinkCloseHandler task_on_link_close;
/* Tells everyone that it is gone, and frees it. */
void task_remove(Task *task);

/* Sends a request to the keeper, whose answer will answer the call. */
int task_forward(Task *task, const Method *method, Draft *request, sd_bus_message *call, Error *error);
/* The call is answered when the task is gone. */
int task_stop(Task *task, sd_bus_message *call, Error *error);
