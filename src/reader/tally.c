#include "reader/tally.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"
#include "trail/source.h"

/* An object with "cursor", "boot" and "monotonic_usec" of the last entry read, the Judge's "tasks", and the "counts".
 * The format's version is in the name. */
#define TALLY_FILE "metrics-v1.json"
#define TALLY_SIZE_MAX (64 * MIB)

/* Counters may start again at 0, and Prometheus knows what that means. */
static int load(int directory, json_t **ret, Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    int r = file_read(directory, TALLY_FILE, &text, TALLY_SIZE_MAX);
    if (r < 0 && r != -ENOENT)
        return error_errno(error, r, "cannot read " TALLY_FILE);

    json_auto_t *tally = json_loadb(buffer_data(&text), text.size, 0, NULL);
    if (r >= 0 && !json_is_object(tally))
        log_warning(TALLY_FILE " is damaged. The counts start again from what the journal holds.");
    *ret = json_is_object(tally) ? json_incref(tally) : json_object();
    return member_object(*ret, "tasks") && member_object(*ret, "counts") ? 0 : error_oom(error);
}

static int save(int directory, const json_t *tally, Error *error) {
    AUTO_FREE char *text = json_dumps(tally, JSON_COMPACT);
    if (!text)
        return error_oom(error);

    AUTO_CLOSE int fd = openat(directory, ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
    if (r >= 0 && (fsync(fd) < 0 || renameat(directory, ".new", directory, TALLY_FILE) < 0 || fsync(directory) < 0))
        r = -errno;
    return r < 0 ? error_errno(error, r, "cannot write " TALLY_FILE) : 0;
}

/* The journal's indexes find these, however many other records there are. */
static int seek(sd_journal *journal, const json_t *tally) {
    int r = source_match(journal, "CORDON_EVENT", "gate-exit");

    for (const char *const *event = metrics_events; *event && r >= 0; event++)
        r = source_match(journal, "CORDON_EVENT", *event);
    if (r < 0 || (r = sd_journal_add_disjunction(journal)) < 0 ||
        (r = source_match(journal, "CORDON_VERDICT", "deny")) < 0)
        return r;
    return member_is(tally, "cursor", "") ? sd_journal_seek_head(journal)
                                          : sd_journal_seek_cursor(journal, member_text(tally, "cursor"));
}

/* Returns whether the entry is new. A cursor leads to its own entry, unless that has been rotated away; and an entry
 * that has moved from /run to /var has another cursor, but the same time. */
static int advance(sd_journal *journal, json_t *tally) {
    AUTO_FREE char *cursor = NULL;
    sd_id128_t boot;
    uint64_t time;

    int r = sd_journal_get_monotonic_usec(journal, &time, &boot);
    if (r < 0 || (r = sd_journal_get_cursor(journal, &cursor)) < 0)
        return r;
    if (member_is(tally, "boot", SD_ID128_TO_STRING(boot)) && time <= member_count(tally, "monotonic_usec", 0))
        return false;

    r = json_object_update_new(tally, json_pack("{s:s,s:s,s:o}", "cursor", cursor, "boot", SD_ID128_TO_STRING(boot),
                                                "monotonic_usec", json_quantity(time)));
    return r < 0 ? -ENOMEM : true;
}

static int count_entry(sd_journal *journal, Judge *judge, json_t *counts) {
    json_auto_t *record = NULL;
    Judgement judgement;
    Envelope envelope;
    int r;

    if ((r = source_envelope(journal, &envelope)) < 0 || (r = judge_entry(judge, &envelope, &judgement)) < 0 ||
        !judgement.shown || (r = source_record(journal, &envelope, &record, &(size_t){0})) < 0)
        return r;
    return metrics_count(counts, record, judgement.owner);
}

/* Returns whether there was anything new. */
static int catch_up(json_t *tally, Error *error) {
    Judge judge = {json_object_get(tally, "tasks"), VIEWER_ALL, .skipping = true};
    AUTO(sd_journal_closep) sd_journal *journal = NULL;
    bool changed = false;

    int r = source_open(NULL, &journal, error);
    if (r < 0)
        return r;

    for (r = seek(journal, tally); r >= 0 && (r = sd_journal_next(journal)) > 0;)
        if ((r = advance(journal, tally)) > 0) {
            r = count_entry(journal, &judge, json_object_get(tally, "counts"));
            changed = true;
        }
    if (r < 0)
        return error_errno(error, r, "cannot read the journal");
    judge_forget_other_boots(&judge, member_text(tally, "boot"));
    return changed;
}

int tally_update(const char *path, uid_t viewer, Buffer *text, Error *error) {
    json_auto_t *tally = NULL;
    int r;

    AUTO_CLOSE int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || flock(directory, LOCK_EX) < 0)
        return error_errno(error, errno, "cannot lock %s", path);

    /* A count is stored before it is shown, so that none is ever seen to fall. */
    if ((r = load(directory, &tally, error)) < 0 || (r = catch_up(tally, error)) < 0 ||
        (r > 0 && (r = save(directory, tally, error)) < 0))
        return r;
    metrics_format(json_object_get(tally, "counts"), viewer, text);
    return text->failed ? error_oom(error) : 0;
}
