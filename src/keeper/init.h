#pragma once

/* The keeper's links to cordon-init. A tier with a RuntimeLink has a second init, inside its runtime, for commands. */

#include "keeper/job.h"

int init_connect(Keeper *keeper);
void init_disconnect(Keeper *keeper);

/* The link to the init that runs such jobs, or NULL once it has closed. */
Link *init_link(const Keeper *keeper, Operation operation);
