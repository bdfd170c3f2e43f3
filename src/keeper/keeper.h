#pragma once

/* The keeper holds a task's state: its clocks, its jobs and its audit trail. It runs as the task's user, but outside
 * the task's PID and mount namespaces, where no command can signal, trace or see it. It trusts cordond and not init.
 *
 * A task goes from starting to running (or frozen) to ended. Once ended it may linger for its creator to collect files;
 * then it closes: what is left is killed, answers and output go out, and the keeper exits. */

#include "audit/journal.h"
#include "policy/limit.h"
#include "unit/layout.h"
#include "unit/ledger.h"
#include "wire/link.h"

typedef struct Client Client;
typedef struct Expose Expose;
typedef struct Job Job;
typedef struct Group Group;
typedef struct KeeperTier KeeperTier;
typedef struct Witness Witness;
typedef struct History History;
typedef struct Recorder Recorder;

/* What watch.c saw last. */
typedef struct Watch {
    sd_event_source *timer;
    uint64_t ooms, oom_kills, refused_forks;
    unsigned refusing_looks;   /* in a row, at which more forks had been refused */
    uint64_t disk_used_before; /* at the last look that found room */
    uint64_t disk_full_since;  /* 0 while there is room */
    uint64_t disk_filler;      /* a handle, or 0 */
} Watch;

typedef struct Keeper {
    sd_event *event;
    Spec spec;
    Spec built_from; /* the spec that it had as a standby, kept for whatever points into it */
    const KeeperTier *tier;
    Limits limits;
    Ledger ledger;
    Journal *journal;
    History *history;
    Recorder *recorder; /* under Record=yes */
    char **environment;
    Link *init, *gate, *startup;
    TAILQ_HEAD(, Client) clients;
    TAILQ_HEAD(, Job) jobs;
    TAILQ_HEAD(, Group) groups;
    TAILQ_HEAD(, Expose) exposes; /* that the gate has yet to answer */
    uint64_t last_handle, last_expose, output_logged;
    size_t call_count;
    bool ready, closing;
    bool unanswered;        /* its Run was lost with cordond */
    uint64_t collect_until; /* while it lingers */
    sd_event_source *deadline, *idle, *lead;
    Watch watch;
    Witness *witness;   /* if the task is watched */
    bool paused;        /* for the journal to catch up */
    uint64_t gate_lost; /* records that the gate left unwritten when it ended */
} Keeper;

/* Starts the task's clocks: someone now knows of it. A standby learns from the message who it is. */
int keeper_claim(Keeper *keeper, const Message *claim, Error *error);
int keeper_freeze(Keeper *keeper, bool frozen, const char *caller, Error *error);
/* Stops the task over a blocked connection, or freezes it and holds it for HoldSec=, whatever its deadline and its
 * creator do. */
void keeper_alarm(Keeper *keeper, bool hold, const char *cause);
/* Only the first result counts. */
void keeper_end(Keeper *keeper, TaskResult result);
/* A task that lingers does so only briefly without a cordond. For when one has come or gone. */
void keeper_await_collection(Keeper *keeper);
/* Ends it with RESULT_FAILED, or before it was ready RESULT_SETUP_FAILED. */
void keeper_fail(Keeper *keeper, const char *cause);
/* After anything has happened: restarts the idle clock, or exits if the task is closing and all is sent. */
void keeper_update(Keeper *keeper);
void keeper_save(Keeper *keeper);

/* An Error unless the task can take a command, or a file call. */
int keeper_check_open(const Keeper *keeper, bool for_command, Error *error);
