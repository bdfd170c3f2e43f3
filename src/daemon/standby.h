#pragma once

/* cordond's side of a task that is built ahead (see unit/standby.h). It stays in PHASE_STARTING, unannounced and with
 * its startup socket open, so that it ends with cordond like any task that nobody knows of.
 *
 * A claim pairs it with a queued task, the order. Its usher applies the claim and writes the start record; only then
 * does it take the order's place, and is claimed from its keeper as a cold task is. If it fails before, the order
 * starts cold. */

#include <systemd/sd-event.h>

#include "wire/link.h"

typedef struct Pool Pool;
typedef struct Task Task;

/* A task's part. */
typedef struct Standby {
    bool is_one;   /* until it has taken an order's place */
    bool was_one;  /* from then on */
    bool is_ready; /* to be claimed */
    Pool *pool;    /* until it is claimed or dropped */
    Link *usher;
    Task *partner; /* during a claim, of the standby and of the order */
    sd_event_source *backstop;
} Standby;

/* Takes over the socket that setup has sent. */
int standby_meet_usher(Task *task, int fd);
/* For one that is built: connects to its keeper, and gives it its full priority. */
int standby_settle(Task *task);
bool standby_can_be_claimed(const Task *task);
void standby_offer(Task *task, Task *order);
/* Has systemd stop it. It frees no task. */
void standby_drop(Task *task);

/* For any task: one that is running, one that has lost its keeper, and one that is being freed. */
void standby_note_running(Task *task);
void standby_note_leaving(Task *task);
void standby_done(Task *task);
