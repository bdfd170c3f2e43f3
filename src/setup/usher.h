#pragma once

/* What only root can do at the claim of a standby: change its limits, say in its runtime directory who it is, and write
 * its start record. The usher is a child of setup that waits for that, does it once and exits. It hears only cordond,
 * and is done before the keeper takes a command. */

#include "setup/tier.h"

/* From the stage, once init is forked. cordond gets the usher's socket. */
int usher_start(const Setup *setup, Error *error);
