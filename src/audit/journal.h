#pragma once

/* Writes one task's records to journald. sd_journal_send() blocks when journald is slow and loses records silently
 * when it is away, so this speaks the native protocol itself: it never blocks, queues up to a bound, numbers the
 * records (CORDON_SEQUENCE, for each SYSLOG_IDENTIFIER), and follows any that it had to drop with a "lost" record. */

#include <systemd/sd-event.h>

#include "audit/record.h"
#include "wire/message.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"
#define JOURNAL_QUEUE_MAX (4 * MIB)

typedef struct Journal Journal;

/* The spec says whose records these are. With an event loop, the queue drains by itself. */
int journal_new(const char *socket_path, const char *program, const Message *spec, sd_event *event, Journal **ret);
Journal *journal_free(Journal *journal);
DEFINE_CLEANUP(Journal *, journal_free)

/* Sends or queues the Record, and frees its contents. */
void journal_write(Journal *journal, Record *record);
/* Whether the queue is half full. Records that a task can cause at will should then be counted, not written. */
bool journal_is_behind(const Journal *journal);
/* Counts records that the caller had to leave out. */
void journal_count_lost(Journal *journal, uint64_t count);
/* Waits for the queue to drain. Returns the number of records that are neither in the journal nor reported there. */
uint64_t journal_flush(Journal *journal, uint64_t timeout_usec);
