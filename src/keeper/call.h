#pragma once

/* A request that waits for a job: for its end, its output, or room for its input. */

#include "keeper/job.h"

#define CALLS_MAX 1024

struct Call {
    Job *job;
    Client *client;
    MessageType type;
    uint64_t id;
    bool base64, expired;
    sd_event_source *timer;
    TAILQ_ENTRY(Call) link;
};

/* Answers now or when it can, but after `patience` at the latest. */
int call_start(Job *job, Client *client, const Message *request, uint64_t patience, Error *error);
/* Answers and frees it, if it can be answered. */
void call_try(Call *call);
void call_free(Call *call);
