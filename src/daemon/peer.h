#pragma once

/* One connection to the bus, from its first call until it leaves. */

#include "daemon/departure.h"
#include "daemon/outbox.h"
#include "daemon/tenant.h"

#define BUS_DRIVER "org.freedesktop.DBus"
#define BUS_DRIVER_PATH "/org/freedesktop/DBus"

/* A call that cannot be handled yet. */
typedef struct HeldCall {
    sd_bus_message *call;
    uint64_t weight; /* 0 until it is admitted */
    Charge charge;
    bool released;        /* it is in sd-bus's queue again */
    bool needs_all_roles; /* ROLE_RUN did not do for it */
    TAILQ_ENTRY(HeldCall) link;
} HeldCall;

/* What polkit last said. */
typedef struct Standing {
    Role roles;
    Role asked; /* ROLE_RUN alone, or all */
    uint64_t time;
    Error failure; /* if it has a message, why there was no answer */
} Standing;

struct Peer {
    char name[256];
    Tenant *tenant; /* NULL until the bus has said whose it is */
    pid_t pid;      /* that connected, or 0 */
    char *subject;  /* see subject.h */
    sd_bus_slot *query;
    bool gone;

    Standing standing;
    TAILQ_HEAD(, HeldCall) calls; /* in the order in which they came */
    Outbox outbox;
    bool hears_all; /* it has subscribed to the manager */
    char **hears;   /* the IDs of the tasks to which it has */
    TAILQ_HEAD(, Departure) departures;
    TAILQ_ENTRY(Peer) link;
};

/* Finds or makes one. NULL without memory. */
Peer *peer_get(const char *name);
/* NULL if there is none. */
Peer *peer_find(const char *name);
Peer *peer_of(sd_bus_message *call);
/* Calls those who watch for its departure, and frees it. */
void peer_depart(Peer *peer);
void peer_free(Peer *peer);

/* Adds a call at the end. NULL without memory. */
HeldCall *peer_hold(Peer *peer, sd_bus_message *call);
void peer_drop(Peer *peer, HeldCall *held);
