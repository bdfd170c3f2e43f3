#include "unit/history.h"

#include <inttypes.h>
#include <time.h>

#include "base/quantity.h"
#include "unit/layout.h"

#define CATCH_UP_PATIENCE_USEC (10 * USEC_PER_SEC)

int history_open(sd_journal **ret) {
    return sd_journal_open(ret, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
}

static int match_roots(sd_journal *journal, Name match) {
    int r;

    if ((r = sd_journal_add_match(journal, "_UID=0", 0)) < 0 || (r = sd_journal_add_match(journal, "_GID=0", 0)) < 0)
        return r;
    return sd_journal_add_match(journal, match.text, 0);
}

static int move_to_first(sd_journal *journal) {
    int r = sd_journal_seek_head(journal);

    return r < 0 ? r : sd_journal_next(journal);
}

/* journald reads its socket in order, so when it has stored a line of ours it has stored all before it. */
int history_catch_up(sd_journal *journal, const char *id) {
    uint64_t now = now_usec(CLOCK_MONOTONIC), deadline = now + CATCH_UP_PATIENCE_USEC;
    Name line = name_format("MESSAGE=Checking the records of task %s at %" PRIu64 ".", id, now);
    int r;

    sd_journal_flush_matches(journal);
    if ((r = sd_journal_get_fd(journal)) < 0 || (r = match_roots(journal, line)) < 0 ||
        (r = sd_journal_send("%s", line.text, "PRIORITY=%d", LOG_INFO, NULL)) < 0)
        return r;
    while ((r = move_to_first(journal)) == 0) {
        if (now_usec(CLOCK_MONOTONIC) > deadline)
            return -ETIMEDOUT;
        if ((r = sd_journal_wait(journal, 100 * USEC_PER_MSEC)) < 0)
            break;
    }
    return r;
}

int history_match(sd_journal *journal, AuditEvent event) {
    return match_roots(journal, name_format("MESSAGE_ID=%s", audit_events[event].message_id));
}

int history_find(sd_journal *journal, const char *id, AuditEvent event) {
    int r;

    sd_journal_flush_matches(journal);
    if ((r = history_match(journal, event)) < 0 ||
        (r = sd_journal_add_match(journal, name_format("CORDON_TASK=%s", id).text, 0)) < 0)
        return r;
    return move_to_first(journal);
}
