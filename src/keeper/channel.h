#pragma once

/* One of a job's three streams, between init on one side, and calls or an attached pipe on the other. */

#include "keeper/keeper.h"

/* What happens to output that nobody has room for. */
typedef enum Overflow {
    OVERFLOW_DROP_NEWEST,
    OVERFLOW_DROP_OLDEST,
    OVERFLOW_WAIT,
} Overflow;

typedef struct Channel {
    Job *job;
    int number;
    Buffer data;
    int64_t window; /* what the sender may still send; a job's last output can overdraw it */
    uint64_t total, dropped;
    sd_event_source *pipe;
    bool attached;
    bool ending; /* input: no more will be added */
    bool closed; /* nothing more goes to init, or to a reader */
} Channel;

Channel channel_new(Job *job, int number);
void channel_done(Channel *channel);
/* Tells init too. */
void channel_close(Channel *channel);

/* Adds a request's FIELD_DATA, decoded, to the input. */
int channel_add_input(Channel *channel, const Message *request, Error *error);
/* Takes a DATA, CREDIT or CLOSE message from init. */
int channel_receive(Channel *channel, const Message *message);
/* Returns the caller's end of a new pipe. */
int channel_attach(Channel *channel);
/* Moves what can move, in either direction. */
void channel_move(Channel *channel);

/* How much output a call could take now. Text does not end in the middle of a character that may yet be completed. */
size_t channel_available(const Channel *channel, bool base64);
/* Moves that much into a field, as text or base64. Returns whether any of it had to be replaced. */
bool channel_take(Channel *channel, size_t size, bool base64, Draft *draft, Field field);
