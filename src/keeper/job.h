#pragma once

/* A job is a command or a file call, from its start in init to the last reader of its result. */

#include "keeper/breach.h"
#include "keeper/channel.h"
#include "wire/job.h"

/* The different refusals that a command's details list. */
#define BLOCKED_MAX 32

typedef struct Call Call;
typedef struct Tap Tap;

struct Job {
    Keeper *keeper;
    uint64_t handle;
    Operation operation;
    char *path, *caller;
    char *summary, *request; /* its command line, and the RequestId if it has one */
    Group *group;            /* of a command, until it is done */
    Channel channels[3];
    Tap *tap; /* if it has to do with the store, until it is done */
    Overflow overflow;
    uint64_t output_max;
    uint64_t recorded; /* bytes of its output */
    TAILQ_HEAD(, Call) calls;
    sd_event_source *timer;
    uint64_t timeout, started, exited_at;

    bool is_last; /* once it is done, the task's creator may simply leave */
    bool killed;  /* by us */
    bool exited;  /* says init */
    bool syncing; /* the gate may still have refusals for it */
    bool done;    /* and all that follows is known */
    int status, signal;
    Breach breach;
    char **blocked;
    uint64_t blocked_omitted;
    bool failed;
    Error error;
    uint64_t wall_usec, cpu_usec, memory_peak;
    TAILQ_ENTRY(Job) link;
};

/* Checks a request against the task's state and limits, records it, and has init start it. */
int job_start(Keeper *keeper, Operation operation, const Message *request, Job **ret, Error *error);
void job_free(Job *job);
Job *job_find(const Keeper *keeper, uint64_t handle);

/* Whether it runs, or still has output for an attached reader or a call. */
bool job_is_active(const Job *job);
/* Kills it and all that it started, because of a limit or, with NULL, of the task's end. */
void job_kill(Job *job, const Breach *breach);
/* Takes a message from init. An error means that init has broken the protocol. */
int job_receive(Job *job, const Message *message);
/* The gate has nothing more for it. Takes NULL. */
void job_resume(Job *job);
/* For when init will say no more. */
void job_abandon(Job *job);
/* Moves whatever data can move, and answers the calls that can be answered. */
void job_update(Job *job);

/* Forgets finished jobs, oldest first, until `size` more bytes may be kept. Returns whether they may. */
bool jobs_make_room(Keeper *keeper, uint64_t size);
