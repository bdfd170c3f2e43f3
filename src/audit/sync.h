#pragma once

/* Asks journald to take in all that has been sent to it, as `journalctl --sync` does, so that a task that has just
 * ended has its whole trail. Only root may. */

#include "base/macro.h"

#define SYNC_PATIENCE_USEC (5 * USEC_PER_SEC)

/* Never blocks. Returns a socket that becomes readable when journald is done. */
int sync_begin(void);
