#pragma once

/* From an allowed target to a connected socket: resolves the name, puts each address to the guard, and connects to one
 * of those very addresses, directly or through the profile's proxy. */

#include "gate/resolver.h"
#include "policy/egress.h"

typedef struct Dial Dial;

/* One of the three is set: a socket, a refusal or a failure. */
typedef struct DialResult {
    int fd;
    Address address; /* that was reached or refused, if the gate knows it */
    Verdict verdict;
    char failure[512];
} DialResult;

/* Takes over the socket, and has to free the Dial. */
typedef void DialHandler(const DialResult *result, void *userdata);

/* Never calls the handler itself. */
int dial_new(sd_event *event, Resolver *resolver, const Egress *egress, const Target *target, DialHandler *handler,
             void *userdata, Dial **ret);
Dial *dial_free(Dial *dial);
