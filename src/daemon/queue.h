#pragma once

/* The way from a creation to its unit. A task is first admitted against the quotas, for which it may wait, and then
 * started when one of a few places is free. At both steps the owners take turns. */

#include <systemd/sd-event.h>

#include "policy/share.h"

typedef struct Account Account;
typedef struct Manager Manager;
typedef struct Task Task;

/* A task's part. */
typedef struct Ticket {
    Account *account;
    Amounts claim;
    bool is_admitted, is_waiting;
    uint64_t since, patience; /* for capacity; 0 if it does not wait */
    uint64_t pass;            /* in which it was last judged */
} Ticket;

/* The manager's. */
typedef struct Queue {
    TAILQ_HEAD(, Account) accounts;
    sd_event_source *due, *timer;
    uint64_t pass, turn;
    uint64_t last_exit, last_standby_exit; /* on the monotonic clock */
} Queue;

int queue_start(Manager *manager);
void queue_done(Manager *manager);

/* For a task that is new, or that an earlier cordond started. */
int queue_enter(Task *task, Error *error);
/* For one that is being freed. */
void queue_leave(Task *task);
/* Something has changed: goes through the queue once the current event is dealt with. */
void manager_dispatch(Manager *manager);
