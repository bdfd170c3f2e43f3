#pragma once

#include <systemd/sd-bus.h>

#include "base/error.h"

typedef struct Caller {
    uid_t uid;
    char name[64];
} Caller;

/* Who made a call, by the bus's word. An Error unless they may use cordon. */
int caller_authorize(sd_bus_message *call, Caller *ret, Error *error);

/* Answers a call with an Error, whatever bytes its message holds. */
int caller_refuse(sd_bus_message *call, const Error *error);
