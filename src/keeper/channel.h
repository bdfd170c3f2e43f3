#pragma once

/* One of a job's three streams, between init on one side, and calls or an attached pipe on the other. */

#include "keeper/keeper.h"

/* What happens to output that nobody has room for. */
typedef enum Overflow {
    OVERFLOW_DROP_NEWEST,
    OVERFLOW_DROP_OLDEST,
    OVERFLOW_WAIT,
} Overflow;

/* Whether init writes to the attached pipe itself. */
typedef enum Bypass {
    BYPASS_NOT_YET,
    BYPASS_OFFERED,
    BYPASS_ON,
    BYPASS_OVER,
} Bypass;

typedef struct Channel {
    Job *job;
    int number;
    Buffer data;
    int64_t window; /* what the sender may still send; a job's last output can overdraw it */
    uint64_t total, dropped;
    sd_event_source *pipe;
    uint64_t piped; /* bytes written to it */
    Bypass bypass;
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
/* Whether output is still on its way to an attached reader. */
bool channel_is_flowing(const Channel *channel);
/* Takes a DATA, CREDIT, OUTLET or CLOSE message from init. */
int channel_receive(Channel *channel, const Message *message);
/* Returns the caller's end of a new pipe. */
int channel_attach(Channel *channel);
/* Moves what can move, in either direction. */
void channel_move(Channel *channel);

/* How much output a call could take now. Text does not end in the middle of a character that may yet be completed. */
size_t channel_available(const Channel *channel, bool base64);
/* Moves that much into a field, as text or base64. Returns whether any of it had to be replaced. */
bool channel_take(Channel *channel, size_t size, bool base64, Draft *draft, Field field);
