#pragma once

#include "setup/tier.h"

/* Writes the start record, which names the keeper and the gate that the ledger has. A task without it does not run. */
int announce_start(const Setup *setup, const Message *spec, Error *error);
