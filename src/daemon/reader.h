#pragma once

/* OpenAudit(), ReadAudit() and ReadMetrics(). cordond reads no journal: it starts a cordon-reader for each call, tells
 * it whose records the caller may see, and passes its answer on unread. */

#include "daemon/manager.h"

#define READERS_PER_USER_MAX 16
#define READERS_MAX 256

int reader_call(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
/* Those that have answered go on by themselves. */
void readers_done(Manager *manager);
