#pragma once

/* Writes one task's records to journald. sd_journal_send() blocks when journald is slow and loses records silently
 * when it is away, so this speaks the native protocol itself: it never blocks, queues up to a bound, numbers the
 * records (CORDON_SEQUENCE, for each SYSLOG_IDENTIFIER), and follows any that it had to drop with a "lost" record. */

#include <systemd/sd-event.h>

#include "audit/loss.h"
#include "wire/message.h"

#define JOURNAL_SOCKET "/run/systemd/journal/socket"
#define JOURNAL_QUEUE_MAX (4 * MIB)

typedef struct Journal Journal;

/* For a writer whose records a task can cause at will. */
typedef struct JournalTerms {
    uint64_t records_max, bytes_max; /* the task's budget, for records that have a Portion */
    size_t queue_max;
    /* A record over the budget is written all the same, and makes an overrun. What a journald that has died may not
     * have written is sent again. */
    bool is_strict;
    /* Called from the event loop after the queue has moved, or an overrun. */
    void (*on_turn)(void *userdata);
    void *userdata;
} JournalTerms;

/* The spec says whose records these are. With an event loop, the queue drains by itself. */
int journal_new(const char *socket_path, const char *program, const Message *spec, sd_event *event, Journal **ret);
Journal *journal_free(Journal *journal);
DEFINE_CLEANUP(Journal *, journal_free)
/* Says anew whose records they are, also those in the queue. A standby's are held back until it has an identity that
 * is no standby's, so one that is never claimed leaves none. */
int journal_identify(Journal *journal, const char *program, const Message *spec);
/* Applies the terms. From then on it also notices if journald dies with records that it has taken. */
void journal_guard(Journal *journal, const JournalTerms *terms);

/* Sends or queues the Record, and frees its contents. */
void journal_write(Journal *journal, Record *record);
/* Whether the queue is half full. Records that a task can cause at will should then be counted, not written. */
bool journal_is_behind(const Journal *journal);
/* The bytes in the queue. */
size_t journal_backlog(const Journal *journal);
bool journal_is_spent(const Journal *journal, Portion portion);
/* Why a strict task must stop, as the end of a sentence; or NULL. */
const char *journal_overrun(const Journal *journal);
/* Has on_turn called soon. */
void journal_wake(Journal *journal);

/* Counts records that the caller had to leave out. */
void journal_count_lost(Journal *journal, Loss loss, uint64_t count);
/* For when their number cannot be known. */
void journal_note_gap(Journal *journal, Loss loss);
/* Reports them as soon as the queue is empty, rather than after a while. */
void journal_report_losses(Journal *journal);
/* Waits for the queue to drain. Returns the number of records that are neither in the journal nor reported there. */
uint64_t journal_flush(Journal *journal, uint64_t timeout_usec);
