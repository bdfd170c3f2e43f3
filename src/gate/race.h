#pragma once

/* Connects to whichever of some addresses answers first, with staggered starts and alternating families (RFC 8305). */

#include "gate/resolver.h"

typedef struct Race Race;

/* With the socket, which it takes over, or a negative errno. It may free the Race. */
typedef void RaceHandler(int fd, const Address *address, void *userdata);

/* Starts at once, and fails if no address can even be tried. */
int race_new(sd_event *event, const Addresses *addresses, uint16_t port, RaceHandler *handler, void *userdata,
             Race **ret);
Race *race_free(Race *race);
