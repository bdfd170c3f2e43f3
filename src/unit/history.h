#pragma once

/* The start and stop records that the journal holds. Asked only after something was killed between writing one and
 * noting that it had. */

#include <systemd/sd-journal.h>

#include "audit/event.h"

int history_open(sd_journal **ret);
/* Returns once the journal shows all that was sent to it before. */
int history_catch_up(sd_journal *journal, const char *id);
/* Moves to root's record of that event for the task. Returns whether there is one. */
int history_find(sd_journal *journal, const char *id, AuditEvent event);
/* Adds to what the journal is read for: root's records of that event. */
int history_match(sd_journal *journal, AuditEvent event);
