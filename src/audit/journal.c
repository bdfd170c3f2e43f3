#include "audit/journal.h"

#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "audit/spool.h"
#include "base/quantity.h"

/* While journald takes records, and while it does not. */
#define BUSY_USEC (4 * USEC_PER_MSEC)
#define RETRY_USEC (20 * USEC_PER_MSEC)
/* A flood of dropped records must not become a flood of "lost" ones: so many come a second apart, the rest a minute. */
#define PROMPT_REPORTS 60
/* A flush waits no longer than this to learn that journald has written what it was sent. */
#define CONFIRM_PATIENCE_USEC USEC_PER_SEC
/* What enqueue() adds to a record, at most. */
#define ENVELOPE_SIZE 128

struct Journal {
    Spool spool;
    JournalTerms terms;
    Budget budget;
    sd_event_source *timer;
    uint64_t sequence;
    bool is_blocked, is_held;

    uint64_t lost[LOSS_COUNT];
    bool is_owed[LOSS_COUNT]; /* a "lost" record */
    uint64_t report_at, reports;
    char overrun[96];
};

static bool enqueue(Journal *journal, Record *record) {
    const AuditEventInfo *info = &audit_events[record->event];
    Spool *spool = &journal->spool;

    record_text(record, "MESSAGE_ID", info->message_id);
    record_text(record, "CORDON_EVENT", info->name);
    record_number(record, "PRIORITY", (uint64_t) record->priority);
    record_number(record, "CORDON_SEQUENCE", ++journal->sequence);
    if (record->truncated)
        record_number(record, "CORDON_TRUNCATED", 1);

    /* An empty queue takes a record of any size, or one that escaping has blown up could never be written. */
    bool fits = (spool->queued == 0 || spool->queue.size + record->fields.size <= journal->terms.queue_max) &&
                spool_push(spool, &record->fields);
    record_done(record);
    return fits;
}

static bool send_queue(Journal *journal) {
    journal->is_blocked = !journal->is_held && !spool_send(&journal->spool);
    return !journal->is_blocked;
}

static bool send_losses(Journal *journal) {
    for (Loss loss = 0; loss < LOSS_COUNT; loss++) {
        if (!journal->is_owed[loss])
            continue;

        Record record = loss_record(loss, journal->lost[loss]);
        if (!enqueue(journal, &record) || !send_queue(journal)) {
            /* Take it back: the count may still grow, and until it is sent it belongs to journal_flush()'s answer. */
            buffer_truncate(&journal->spool.queue, 0);
            journal->spool.queued = 0;
            journal->sequence--;
            return false;
        }
        journal->lost[loss] = 0;
        journal->is_owed[loss] = false;
    }
    journal->report_at = UNLIMITED;
    journal->reports++;
    return true;
}

static void wake_after(Journal *journal, uint64_t delay) {
    uint64_t wanted = saturating_add(now_usec(CLOCK_MONOTONIC), delay), planned = UNLIMITED;

    if (!journal->timer)
        return;
    if (sd_event_source_get_enabled(journal->timer, NULL) > 0)
        (void) sd_event_source_get_time(journal->timer, &planned);
    if (wanted < planned && sd_event_source_set_time(journal->timer, wanted) >= 0)
        (void) sd_event_source_set_enabled(journal->timer, SD_EVENT_ONESHOT);
}

void journal_wake(Journal *journal) {
    wake_after(journal, 0);
}

/* Returns whether all that is due has been sent. */
static bool drain(Journal *journal) {
    if (spool_confirm(&journal->spool) > 0)
        journal_note_gap(journal, LOSS_RESTART);
    return send_queue(journal) && (now_usec(CLOCK_MONOTONIC) < journal->report_at || send_losses(journal));
}

static int on_timer(sd_event_source *source, uint64_t time, void *userdata) {
    Journal *journal = userdata;
    uint64_t queued = journal->spool.queued, now = now_usec(CLOCK_MONOTONIC);

    if (!drain(journal))
        wake_after(journal, journal->spool.queued < queued ? BUSY_USEC : RETRY_USEC);
    else if (journal->spool.unconfirmed > 0)
        wake_after(journal, RETRY_USEC);
    else if (journal->report_at != UNLIMITED)
        wake_after(journal, journal->report_at - MIN(journal->report_at, now));
    if (journal->terms.on_turn)
        journal->terms.on_turn(journal->terms.userdata);
    return 0;
}

int journal_identify(Journal *journal, const char *program, const Message *spec) {
    AUTO(record_done) Record common = {0};

    record_text(&common, "SYSLOG_IDENTIFIER", program);
    record_text(&common, "CORDON_TASK", message_text(spec, FIELD_TASK));
    record_text(&common, "CORDON_NAME", message_text(spec, FIELD_NAME));
    record_text(&common, "CORDON_OWNER", message_text(spec, FIELD_OWNER));
    record_text(&common, "CORDON_AGENT", message_text(spec, FIELD_AGENT) ?: spec->size > 0 ? "" : NULL);
    record_text(&common, "CORDON_PROFILE", message_text(spec, FIELD_PROFILE));
    if (message_number(spec, FIELD_BATCH_JOB, 0) > 0)
        record_number(&common, "CORDON_SLURM_JOB", message_number(spec, FIELD_BATCH_JOB, 0));
    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_LABEL)
            record_text(&common, "CORDON_LABEL", value.data);
    /* journald may look for the unit of a process that has already gone. From root, it takes our word. */
    if (geteuid() == 0 && spec->size > 0)
        buffer_printf(&common.fields, "OBJECT_SYSTEMD_UNIT=cordon-task-%s.service\n",
                      message_text(spec, FIELD_TASK) ?: "");
    if (common.fields.failed)
        return -ENOMEM;

    buffer_done(&journal->spool.tail);
    journal->spool.tail = common.fields;
    common.fields = (Buffer){0};
    journal->is_held = message_value(spec, FIELD_STANDBY).data;
    if (journal->spool.queued > 0)
        journal_wake(journal);
    return 0;
}

int journal_new(const char *socket_path, const char *program, const Message *spec, sd_event *event, Journal **ret) {
    AUTO(journal_freep) Journal *journal = calloc(1, sizeof(Journal));
    if (!journal)
        return -ENOMEM;

    journal->terms.queue_max = JOURNAL_QUEUE_MAX;
    journal->budget = (Budget){UNLIMITED, UNLIMITED};
    journal->report_at = UNLIMITED;
    int r = spool_open(&journal->spool, socket_path);
    if (r < 0 || (r = journal_identify(journal, program, spec)) < 0)
        return r;

    r = event ? sd_event_add_time(event, &journal->timer, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_timer, journal) : 0;
    if (r < 0)
        return r;
    *ret = TAKE_PTR(journal);
    return 0;
}

Journal *journal_free(Journal *journal) {
    if (!journal)
        return NULL;
    sd_event_source_disable_unref(journal->timer);
    spool_done(&journal->spool);
    free(journal);
    return NULL;
}

void journal_guard(Journal *journal, const JournalTerms *terms) {
    journal->terms = *terms;
    journal->budget = (Budget){terms->records_max, terms->bytes_max};
    journal->spool.tracks = true;
    journal->spool.keeps = terms->is_strict;
}

static void overrun(Journal *journal, const char *cause, const char *noun) {
    if (!journal->terms.is_strict || journal->overrun[0])
        return;
    snprintf(journal->overrun, sizeof(journal->overrun), "%s%s", cause, noun);
    journal_wake(journal);
}

/* A record that finds no room in the queue is charged too, or a task could have us make any number of them. The last
 * quarter of the queue is for the records that a task would rather not have written. */
static bool admit(Journal *journal, const Record *record) {
    if (record->portion == PORTION_NONE)
        return true;

    bool is_paid =
        budget_take(&journal->budget, record->portion, record->fields.size + journal->spool.tail.size + ENVELOPE_SIZE);
    if (is_paid && journal_backlog(journal) <= journal->terms.queue_max / 4 * 3)
        return true;

    if (!journal->terms.is_strict)
        journal_count_lost(journal, is_paid ? LOSS_JOURNAL : LOSS_BUDGET, 1);
    else if (is_paid)
        overrun(journal, "the journal could not keep up with it", "");
    else
        overrun(journal, "it used up its audit budget for ", portion_noun(record->portion));
    return journal->terms.is_strict;
}

void journal_write(Journal *journal, Record *record) {
    /* journald may have caught up since the last try. */
    if (journal->spool.queue.size + record->fields.size > journal->terms.queue_max / 2)
        (void) send_queue(journal);

    if (!admit(journal, record))
        record_done(record);
    else if (!enqueue(journal, record))
        journal_count_lost(journal, LOSS_JOURNAL, 1);
    else if ((journal->is_blocked && journal->timer) || !send_queue(journal))
        wake_after(journal, BUSY_USEC);
    else if (journal->spool.unconfirmed > 0)
        wake_after(journal, RETRY_USEC);
}

size_t journal_backlog(const Journal *journal) {
    return journal->spool.queue.size;
}

bool journal_is_behind(const Journal *journal) {
    return journal_backlog(journal) > journal->terms.queue_max / 2;
}

bool journal_is_spent(const Journal *journal, Portion portion) {
    return journal->budget.of[portion].is_spent;
}

const char *journal_overrun(const Journal *journal) {
    return journal->overrun[0] ? journal->overrun : NULL;
}

void journal_note_gap(Journal *journal, Loss loss) {
    uint64_t delay = journal->reports < PROMPT_REPORTS ? USEC_PER_SEC : USEC_PER_MINUTE;

    journal->is_owed[loss] = true;
    overrun(journal, "a record of it was lost", "");
    if (journal->report_at == UNLIMITED) {
        journal->report_at = now_usec(CLOCK_MONOTONIC) + delay;
        wake_after(journal, delay);
    }
}

void journal_count_lost(Journal *journal, Loss loss, uint64_t count) {
    journal->lost[loss] = saturating_add(journal->lost[loss], count);
    if (count > 0)
        journal_note_gap(journal, loss);
}

void journal_report_losses(Journal *journal) {
    if (journal->report_at == UNLIMITED)
        return;
    journal->report_at = 0;
    (void) drain(journal);
    wake_after(journal, BUSY_USEC);
}

uint64_t journal_flush(Journal *journal, uint64_t timeout_usec) {
    uint64_t deadline = saturating_add(now_usec(CLOCK_MONOTONIC), timeout_usec), sent_at = UNLIMITED;

    if (journal->is_held)
        return 0;
    for (;; (void) poll(NULL, 0, sent_at == UNLIMITED ? BUSY_USEC / USEC_PER_MSEC : 1)) {
        bool is_sent = drain(journal);
        uint64_t now = now_usec(CLOCK_MONOTONIC);

        if (is_sent && journal->report_at != UNLIMITED)
            is_sent = send_losses(journal);
        sent_at = is_sent ? MIN(sent_at, now) : UNLIMITED;
        if (now >= deadline || (is_sent && (journal->spool.unconfirmed == 0 || now > sent_at + CONFIRM_PATIENCE_USEC)))
            break;
    }

    uint64_t left = journal->spool.queued;
    for (Loss loss = 0; loss < LOSS_COUNT; loss++)
        left = saturating_add(left, journal->lost[loss]);
    return left;
}
