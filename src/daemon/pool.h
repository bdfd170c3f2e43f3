#pragma once

/* WarmPool=: the standbys of one owner, one profile and one shape. An order opens its pool, and keeps it open. Pools
 * live in cordond's memory alone, and their standbys end with it.
 *
 *   pool.c         which pools there are, and what an order gets
 *   pool-tend.c    filling, trimming and expiry, from a timer that keeps out of the way of claims
 *   pool-stamp.c   noticing that what a pool was built from has changed
 *   pool-bus.c     ListPools() and DropPools() */

#include "daemon/account.h"
#include "daemon/task.h"

struct Pool {
    Account *account;
    Buffer bytes;
    Message shape;
    Amounts claim; /* about what one standby takes */
    Settings settings;
    char **profiles; /* its own, and those that it is based on */
    uint64_t stamp;
    uint64_t size;     /* WarmPool=, or since its last use less, for want of room */
    uint64_t last_use; /* monotonic */
    bool has_filled;
    TAILQ_ENTRY(Pool) link;
};

/* pool.c. The first two are for a queued task whose account has been measured. */
Task *pools_find_standby(const Task *order);
/* For one that has just been admitted: opens its pool, or keeps it open. */
void pools_note_use(const Task *order);
/* Drops the pools of an owner, or with NULL of all. Returns whether any of their standbys has yet to go. */
bool pools_drop(Manager *manager, const Account *account);
void pools_drop_stale(Manager *manager);
/* Frees it, and drops its standbys. */
void pool_drop(Pool *pool);
/* Whether its files or its account's settings, as last loaded, have changed. */
bool pool_is_stale(const Pool *pool);
void pools_done(Manager *manager);

/* pool-tend.c. For each pass over the queue, before its accounts are retired. */
void pools_wake(Manager *manager);

/* pool-stamp.c. For a new pool that has its shape: fills in `profiles`. */
int pool_find_profiles(Pool *pool);
/* A number that changes with its profiles, its image, its secrets and the host's packages. */
uint64_t pool_stamp(const Pool *pool);

/* pool-bus.c */
int pools_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
int pools_empty(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
/* Answers each DropPools() whose standbys are gone, or with `all` each one. */
void pools_answer(Manager *manager, bool all);
