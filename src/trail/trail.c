#include "trail/trail.h"

#include <poll.h>
#include <stdio.h>

#include "audit/event.h"
#include "base/buffer.h"
#include "base/strv.h"
#include "trail/collector.h"
#include "trail/order.h"
#include "trail/source.h"

/* A record may arrive this long after what it tells of, and still be found by an end time. */
#define LATENESS_USEC (10 * USEC_PER_MINUTE)

struct Trail {
    const Query *query;
    sd_journal *journal;
    Word id; /* empty for all tasks */
    Judge judge;
    Order order;
    uint64_t skipped;
    bool ended;
};

Trail *trail_free(Trail *trail) {
    if (!trail)
        return NULL;
    sd_journal_close(trail->journal);
    json_decref(trail->judge.tasks);
    order_done(&trail->order);
    free(trail);
    return NULL;
}

/* Only root's start and stop records, and only those with that field, if one is given. */
static int match_bounds(sd_journal *journal, const char *name, const char *value) {
    int r;

    sd_journal_flush_matches(journal);
    if ((r = source_match(journal, "_UID", "0")) < 0 || (r = source_match(journal, "_GID", "0")) < 0 ||
        (r = source_match(journal, "_TRANSPORT", "journal")) < 0 ||
        (r = source_match(journal, "CORDON_EVENT", audit_events[AUDIT_START].name)) < 0 ||
        (r = source_match(journal, "CORDON_EVENT", audit_events[AUDIT_STOP].name)) < 0)
        return r;
    return isempty(value) ? 0 : source_match(journal, name, value);
}

/* Goes to the latest bound that has the query's task in that field, among one owner's or all. */
static int find_bound(Trail *trail, const char *field, uid_t owner) {
    char uid[16];

    snprintf(uid, sizeof(uid), "%u", owner);
    int r = match_bounds(trail->journal, field, trail->query->task);
    if (r >= 0 && owner != VIEWER_ALL)
        r = source_match(trail->journal, "CORDON_OWNER_UID", uid);
    if (r >= 0)
        r = sd_journal_seek_tail(trail->journal);
    return r < 0 ? r : sd_journal_previous(trail->journal);
}

static int trail_identify(Trail *trail) {
    const Query *query = trail->query;
    Envelope envelope;
    sd_id128_t boot;

    if (isempty(query->task))
        return 0;

    /* Names are per owner, and nobody's task can pass for another's by taking its ID as a name. */
    int r = find_bound(trail, "CORDON_TASK", query->viewer)
                ?: find_bound(trail, "CORDON_NAME", query->caller) ?: find_bound(trail, "CORDON_NAME", query->viewer);
    if (r <= 0 || (r = source_envelope(trail->journal, &envelope)) < 0)
        return r;

    trail->id = envelope.task;
    /* A task that a power cut ended has no stop record. */
    trail->ended =
        !query->directory && sd_id128_get_boot(&boot) >= 0 && !streq(SD_ID128_TO_STRING(boot), envelope.boot.text);
    return !isempty(trail->id.text);
}

static int trail_judge(Trail *trail, Envelope *envelope, Judgement *ret) {
    int r = source_envelope(trail->journal, envelope);
    if (r < 0 || (r = judge_entry(&trail->judge, envelope, ret)) < 0)
        return r;
    trail->ended |= ret->shown && !isempty(trail->id.text) && streq(envelope->event.text, "stop");
    return 0;
}

/* Learns who may write from the bounds before the first record that is wanted, and from those after it. */
static int read_bounds(Trail *trail) {
    json_auto_t *started = json_object();
    sd_journal *journal = trail->journal;
    Judgement judgement;
    Envelope envelope;
    uint64_t time;

    int r = match_bounds(journal, "CORDON_TASK", trail->id.text);
    if (r >= 0)
        r = sd_journal_seek_head(journal);
    while (r >= 0 && (r = sd_journal_next(journal)) > 0 && (r = sd_journal_get_realtime_usec(journal, &time)) >= 0)
        if (time < trail->query->since)
            r = trail_judge(trail, &envelope, &judgement);
        else if ((r = source_envelope(journal, &envelope)) >= 0)
            r = judge_look_ahead(&trail->judge, started, &envelope);
    if (trail->query->since > 0)
        judge_resume(&trail->judge);
    return r;
}

static int trail_seek(Trail *trail) {
    sd_journal *journal = trail->journal;
    uint64_t since = trail->query->since;

    int r = read_bounds(trail);
    if (r < 0)
        return r;

    sd_journal_flush_matches(journal);
    r = isempty(trail->id.text) ? 0 : source_match(journal, "CORDON_TASK", trail->id.text);
    for (AuditEvent event = 0; event < AUDIT_EVENT_COUNT && r >= 0 && isempty(trail->id.text); event++)
        r = source_match(journal, "CORDON_EVENT", audit_events[event].name);
    if (r < 0)
        return r;
    return since > 0 ? sd_journal_seek_realtime_usec(journal, since) : sd_journal_seek_head(journal);
}

/* Leaves the journal of the one machine that has the task, or none. */
static int find_machine(Trail *trail, Error *error) {
    const Query *query = trail->query;
    AUTO(strv_freep) char **machines = NULL;
    AUTO(buffer_done) Buffer claimants = {0};
    const char *found = NULL;
    size_t count = 0;

    int r = collector_machines(query->directory, &machines, error);
    if (r < 0)
        return r;
    STRV_FOREACH (machine, machines) {
        r = collector_open(query->directory, *machine, &trail->journal, error);
        if (r < 0 && error->kind != ERROR_NO_SUCH_TASK)
            return r;
        if (r >= 0 && (r = trail_identify(trail)) < 0)
            return error_errno(error, r, "cannot read the journal of %.200s", *machine);
        if (r > 0) {
            buffer_printf(&claimants, "%s%s", count++ > 0 ? ", " : "", *machine);
            found = *machine;
        }
        sd_journal_close(TAKE_PTR(trail->journal));
    }
    if (count > 1)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "several machines have a task \"%.100s\"; choose one with --machine: %.700s", query->task,
                         buffer_data(&claimants));
    return found ? collector_open(query->directory, found, &trail->journal, error) : 0;
}

static int trail_open_source(Trail *trail, Error *error) {
    const Query *query = trail->query;

    if (query->machine)
        return collector_open(query->directory, query->machine, &trail->journal, error);
    /* A list of files cannot be followed, since the collector starts new ones. */
    int r = query->directory && query->task && !query->follow ? find_machine(trail, error) : 0;
    return r < 0 || trail->journal ? r : source_open(query->directory, &trail->journal, error);
}

int trail_open(const Query *query, Trail **ret, Error *error) {
    AUTO(trail_freep) Trail *trail = calloc(1, sizeof(Trail));
    if (!trail)
        return error_oom(error);
    trail->query = query;
    trail->judge = (Judge){json_object(), query->viewer};
    if (!trail->judge.tasks)
        return error_oom(error);

    int r = query_check(query, error) ?: trail_open_source(trail, error);
    if (r < 0)
        return r;
    /* From now on no change is missed. */
    if (query->follow)
        r = sd_journal_get_fd(trail->journal);
    if (r >= 0 && query->task && (r = trail_identify(trail)) == 0)
        return error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"%.100s\", and the journal knows of none",
                         query->task);
    if (r >= 0)
        r = trail_seek(trail);
    if (r < 0)
        return error_errno(error, r, "cannot read the journal");
    *ret = TAKE_PTR(trail);
    return 0;
}

static int take_entry(Trail *trail) {
    const Query *query = trail->query;
    json_auto_t *record = NULL;
    Judgement judgement;
    Envelope envelope;
    size_t size;

    int r = trail_judge(trail, &envelope, &judgement);
    if (r < 0 || !judgement.shown || !(judgement.missing > 0 || query_wants_event(query, envelope.event.text)))
        return r;
    r = source_record(trail->journal, &envelope, &record, &size);
    if (r < 0 || !query_covers(query, record, judgement.owner))
        return r;

    bool may_move = !isempty(envelope.seen.text);
    if (judgement.missing > 0) {
        json_t *gap = entry_gap_new(record, judgement.writer, judgement.missing);
        if (!gap)
            return -ENOMEM;
        order_put(&trail->order, gap, 0, may_move);
    }
    if (query_selects(query, record))
        order_put(&trail->order, json_incref(record), size, may_move);
    return 0;
}

/* Reads ahead as far as there is room. */
static int fill(Trail *trail) {
    uint64_t time;
    int r = 0;

    while (r >= 0 && !order_is_full(&trail->order) && (r = sd_journal_next(trail->journal)) > 0) {
        if (sd_journal_get_realtime_usec(trail->journal, &time) >= 0 &&
            time > saturating_add(trail->query->until, LATENESS_USEC))
            return 0;
        r = take_entry(trail);
    }
    return r;
}

int trail_next(Trail *trail, json_t **ret, Error *error) {
    for (;;) {
        int r = fill(trail);
        if (r < 0)
            return error_errno(error, r, "cannot read the journal");

        json_t *record = order_take(&trail->order);
        if (!record)
            return 0;
        if (trail->skipped >= trail->query->offset) {
            *ret = record;
            return 1;
        }
        trail->skipped++;
        json_decref(record);
    }
}

int trail_refresh(Trail *trail, Error *error) {
    int r = sd_journal_process(trail->journal);

    return r < 0 ? error_errno(error, r, "cannot follow the journal") : 0;
}

int trail_wait(Trail *trail, int output, Error *error) {
    struct pollfd fds[] = {{sd_journal_get_fd(trail->journal), POLLIN}, {output, 0}};
    /* A network file system does not say when a file changes. */
    int timeout = sd_journal_reliable_fd(trail->journal) > 0 ? -1 : 1000;

    if (poll(fds, ELEMENTSOF(fds), timeout) < 0 && errno != EINTR)
        return error_errno(error, errno, "cannot follow the journal");
    return fds[1].revents ? 1 : trail_refresh(trail, error);
}

bool trail_has_ended(const Trail *trail) {
    return trail->ended || !trail->query->follow;
}
