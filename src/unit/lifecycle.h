#pragma once

/* The two records that root writes around a task's life. Readers trust the others by the UIDs in the first. */

#include <sys/types.h>

#include <sys/socket.h>

#include "audit/journal.h"
#include "unit/ledger.h"

/* A UID of 0 is left out. */
void lifecycle_record_start(Journal *journal, const Message *spec, struct ucred keeper, struct ucred gate);
void lifecycle_record_stop(Journal *journal, const Message *spec, const Ledger *ledger);
/* For a task whose ledger and counters are gone. */
void lifecycle_record_late_stop(Journal *journal, const Message *spec, TaskResult result);
