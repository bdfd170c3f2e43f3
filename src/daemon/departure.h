#pragma once

/* Hearing that a caller has left the bus. sd_bus_track takes a match for each, and at the 513th dbus-daemon refuses,
 * on which sd-bus drops the connection. These share one. */

#include "base/macro.h"

typedef struct Peer Peer;
typedef void DepartureHandler(void *userdata);

typedef struct Departure {
    Peer *peer; /* NULL once it has been called or cancelled */
    DepartureHandler *handler;
    void *userdata;
    TAILQ_ENTRY(Departure) link;
} Departure;

/* Calls the handler once, from the event loop, also if the unique name has left already. */
int departure_watch(Departure *departure, const char *name, DepartureHandler *handler, void *userdata);
/* Takes a zeroed one too. */
void departure_cancel(Departure *departure);
