#pragma once

/* Holds a task's files still for one job. The file calls that are under way finish, the commands are frozen or killed,
 * and whatever is asked in the meantime waits its turn. */

#include "keeper/client.h"
#include "keeper/job.h"

/* A request that is answered later. */
typedef struct Held {
    Client *client; /* NULL once it has gone */
    Message message;
    TAILQ_ENTRY(Held) link;
} Held;

typedef struct PauseKind {
    bool kills;
    /* Starts the job, whose Tap ends in pause_end(). */
    int (*begin)(Keeper *keeper, Held *request, Error *error);
    /* Records it, and answers unless that is done. There is a failure or a job, or both. */
    void (*end)(Keeper *keeper, Held *request, const Job *job, const Error *failure);
} PauseKind;

typedef struct Pause {
    const PauseKind *kind; /* NULL while there is none */
    Held *request;
    uint64_t deadline;
    bool stilling; /* the commands have been told */
    sd_event_source *timer;
    TAILQ_HEAD(, Held) waiting;
    size_t waiting_count, waiting_size;
    bool replaying;
} Pause;

/* Copies a request. */
Held *held_new(Client *client, const Message *message);
/* These do nothing if the client has gone. */
void held_reply(Held *held, Draft *draft);
void held_refuse(Held *held, const Error *error);

int pause_start(Client *client, const Message *request, const PauseKind *kind, Error *error);
void pause_end(Job *job);

/* Whether a request that touches files or processes has to wait, and making it. */
bool pause_is_on(const Keeper *keeper);
int pause_hold(Client *client, const Message *request, Error *error);
/* Lets what has waited go ahead, if it now can. */
void pause_release(Keeper *keeper);
void pause_forget_client(Client *client);
