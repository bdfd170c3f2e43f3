#include "keeper/witness.h"

#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "audit/ring.h"
#include "audit/scribe.h"
#include "base/fd.h"
#include "keeper/tier.h"
#include "policy/audit-level.h"

/* Enough for the files of a large install, which a task makes faster than journald takes them. */
#define QUEUE_MAX (32 * MIB)
#define PAUSE_BACKLOG (1 * MIB)
#define RESUME_BACKLOG (128 * KIB)
#define FOLD_USEC (30 * USEC_PER_SEC)
/* For a sample that another processor is writing, with preemption off. */
#define UNFINISHED_TRIES 1000
/* The last records wait this long for a journald that takes none, and in all. */
#define STALL_PATIENCE_USEC (5 * USEC_PER_SEC)
#define FLUSH_PATIENCE_USEC (30 * USEC_PER_SEC)

struct Witness {
    Ring ring;
    Tally *tally;
    Scribe scribe;
    uint64_t settled_at;
};

static bool is_strict(const Keeper *keeper) {
    return audit_level_of(&keeper->spec.message) == AUDIT_LEVEL_STRICT;
}

void witness_overrun(Keeper *keeper, const char *cause) {
    if (keeper->ledger.state == TASK_ENDED || !is_strict(keeper))
        return;
    snprintf(keeper->ledger.cause, sizeof(keeper->ledger.cause), "%s", cause);
    keeper_end(keeper, RESULT_AUDIT);
}

/* The payload's freezer, not that of the commands, which belongs to the task's owner. */
static void set_paused(Keeper *keeper, bool paused) {
    if (paused == keeper->paused)
        return;
    if (file_printf(KEEPER_FD_CGROUP, CGROUP_PAYLOAD "/cgroup.freeze", "%d", paused) < 0) {
        witness_overrun(keeper, "it could not be frozen until the journal caught up");
        return;
    }
    keeper->paused = paused;

    Record record = paused ? record_new(AUDIT_FREEZE, "The task is frozen until the journal has caught up.")
                           : record_new(AUDIT_THAW, "The task no longer waits for the journal.");
    record_text(&record, "CORDON_RULE", "Audit=strict");
    journal_write(keeper->journal, &record);
}

static void keep_promise(void *userdata) {
    Keeper *keeper = userdata;
    const char *cause = journal_overrun(keeper->journal);

    if (!is_strict(keeper))
        return;
    if (!cause && keeper->witness && __atomic_load_n(&keeper->witness->tally->halted, __ATOMIC_RELAXED))
        cause = "its keeper could not keep up with it";
    if (cause)
        witness_overrun(keeper, cause);
    set_paused(keeper, keeper->ledger.state != TASK_ENDED &&
                           journal_backlog(keeper->journal) > (keeper->paused ? RESUME_BACKLOG : PAUSE_BACKLOG));
}

static void write_record(Record *record, void *userdata) {
    Keeper *keeper = userdata;

    record_text(record, "CORDON_WITNESS", keeper->tier->witness);
    journal_write(keeper->journal, record);
}

static bool revise(Seen *seen, bool is_repeat, void *userdata) {
    const Keeper *keeper = userdata;

    return !keeper->tier->revise || keeper->tier->revise(keeper, seen, is_repeat);
}

void witness_record(Keeper *keeper, const Seen *seen) {
    if (!keeper->witness)
        return;

    Record record = seen_describe(seen, 0);
    record_number(&record, "CORDON_TIME_USEC", now_usec(CLOCK_REALTIME));
    write_record(&record, keeper);
}

void witness_lose(Keeper *keeper, Loss loss, uint64_t count) {
    if (keeper->witness)
        journal_count_lost(keeper->journal, loss, count);
}

static uint64_t take(__u64 *counter) {
    return __atomic_load_n(counter, __ATOMIC_RELAXED) ? __atomic_exchange_n(counter, 0, __ATOMIC_SEQ_CST) : 0;
}

static void count_losses(Keeper *keeper) {
    static const Portion portions[TOPIC_COUNT] = {PORTION_PROGRAMS, PORTION_FILES, PORTION_SYSCALLS};
    Witness *witness = keeper->witness;
    Tally *tally = witness->tally;
    bool is_muted = false;

    for (size_t topic = 0; topic < TOPIC_COUNT && !is_strict(keeper); topic++)
        if (journal_is_spent(keeper->journal, portions[topic])) {
            __atomic_store_n(&tally->muted[topic], 1, __ATOMIC_RELAXED);
            is_muted = true;
        }

    journal_count_lost(keeper->journal, LOSS_BUDGET, take(&tally->withheld));
    journal_count_lost(keeper->journal, LOSS_BUFFER, take(&tally->overruns));
    /* These are repeats of what was lost in one of those two ways. */
    journal_count_lost(keeper->journal, is_muted ? LOSS_BUDGET : LOSS_BUFFER, witness->scribe.lost);
    witness->scribe.lost = 0;
    if (take(&tally->skips))
        journal_note_gap(keeper->journal, LOSS_WATCHER);
}

static void drain(Witness *witness, bool settles, uint64_t now) {
    if (settles)
        scribe_mark(&witness->scribe, witness->tally->folds);
    for (int i = 0; !ring_drain(&witness->ring, scribe_take, &witness->scribe) && settles && i < UNFINISHED_TRIES; i++)
        continue;
    if (settles)
        scribe_settle(&witness->scribe, witness->tally->folds, now);
}

static void look(Keeper *keeper, bool settles) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);
    Witness *witness = keeper->witness;

    if (keeper->tier->follow)
        keeper->tier->follow(keeper);
    if (!witness)
        return;

    settles |= now - witness->settled_at > FOLD_USEC;
    if (settles)
        witness->settled_at = now;
    witness->scribe.epoch = now_usec(CLOCK_REALTIME) - now;
    if (keeper->tier->look)
        keeper->tier->look(keeper, settles, &witness->scribe, witness->tally);
    else
        drain(witness, settles, now);
    count_losses(keeper);
}

void witness_look(Keeper *keeper) {
    look(keeper, false);
    /* The caller may be in the middle of a job, so the promise is kept from the journal's next turn. */
    if (is_strict(keeper))
        journal_wake(keeper->journal);
}

void witness_settle(Keeper *keeper) {
    look(keeper, true);
    journal_report_losses(keeper->journal);
    keep_promise(keeper);
}

static int on_ring(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    witness_look(userdata);
    return 0;
}

int witness_start(Keeper *keeper) {
    static Witness witness;

    journal_guard(keeper->journal, &(JournalTerms){.records_max = keeper->limits.of[LIMIT_AUDIT_RECORDS],
                                                   .bytes_max = keeper->limits.of[LIMIT_AUDIT_SIZE],
                                                   .queue_max = QUEUE_MAX,
                                                   .is_strict = is_strict(keeper),
                                                   .on_turn = keep_promise,
                                                   .userdata = keeper});
    if (keeper->tier->look ? audit_level_of(&keeper->spec.message) == AUDIT_LEVEL_COMMANDS
                           : keeper->ledger.ring_size == 0)
        return 0;

    witness.scribe = (Scribe){write_record, keeper, .revise = revise};
    witness.settled_at = now_usec(CLOCK_MONOTONIC);
    if (keeper->tier->look) {
        witness.tally = calloc(1, sizeof(Tally));
        keeper->witness = &witness;
        return witness.tally ? 0 : -ENOMEM;
    }

    witness.tally = mmap(NULL, sizeof(Tally), PROT_READ | PROT_WRITE, MAP_SHARED, KEEPER_FD_TALLY, 0);
    int r = witness.tally == MAP_FAILED ? -errno : ring_map(&witness.ring, KEEPER_FD_RING, keeper->ledger.ring_size);
    if (r < 0)
        return r;
    keeper->witness = &witness;
    /* By edge: the ring is readable with one sample in it, and a busy task would have us take them one at a time. */
    return sd_event_add_io(keeper->event, NULL, KEEPER_FD_RING, EPOLLIN | EPOLLET, on_ring, keeper);
}

uint64_t witness_finish(Keeper *keeper) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + FLUSH_PATIENCE_USEC, left, before;

    witness_settle(keeper);
    do {
        before = journal_backlog(keeper->journal);
        left = journal_flush(keeper->journal, STALL_PATIENCE_USEC);
    } while (left > 0 && (is_strict(keeper) || journal_backlog(keeper->journal) < before) &&
             now_usec(CLOCK_MONOTONIC) < deadline);
    return left;
}
