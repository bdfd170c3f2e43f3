#pragma once

#include "setup/guest/lookout.h"
#include "setup/tier.h"

typedef struct Guest {
    Setup setup;
    Lookout lookout;
    int calls;  /* the keeper's */
    int init;   /* a pidfd */
    int visits; /* a listening socket */
} Guest;

/* Builds on the stage what cordon-setup builds for a native task. */
int guest_build(Guest *guest, Error *error);
/* Answers the keeper and relays visitors, until cordon-init ends unasked. */
int guest_serve(Guest *guest);
