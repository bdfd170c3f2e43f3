#pragma once

/* Which process sent a packet. The watcher's programs note each sender's port before its packet leaves. */

#include "audit/sighting.h"
#include "policy/rule.h"

/* Maps a task's Origins, and nothing else of its Tally. */
int origins_map(int tally, const Origins **ret);
/* Zeroed if the task is not watched, with NULL, or if so much has been sent since that the note is gone. */
Origin origins_find(const Origins *origins, unsigned protocol, uint16_t port);
