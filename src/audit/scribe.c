#include "audit/scribe.h"

/* A word that changes faster than we can take it stays for the next time. */
#define SETTLE_TRIES 100

/* A copy of the Sighting that began it. */
typedef struct Fold {
    uint64_t tag;
    size_t size;
    char sighting[];
} Fold;

void scribe_done(Scribe *scribe) {
    for (size_t slot = 0; slot < FOLD_SLOTS; slot++)
        free(TAKE_PTR(scribe->folds[slot]));
}

static void write_record(Scribe *scribe, Seen *seen, uint64_t repeats, uint64_t monotonic_usec) {
    if (scribe->revise && !scribe->revise(seen, repeats > 0, scribe->userdata))
        return;

    Record record = seen_describe(seen, repeats);
    record_number(&record, "CORDON_TIME_USEC", scribe->epoch + monotonic_usec);
    scribe->sink(&record, scribe->userdata);
}

static const Fold *find_fold(const Scribe *scribe, size_t slot, uint64_t word) {
    return scribe->folds[slot] && scribe->folds[slot]->tag == FOLD_TAG(word) ? scribe->folds[slot] : NULL;
}

/* The word has left its slot. If we never saw how its fold began, we cannot say what was repeated. The Fold stays, for
 * the ring may hold an earlier word of it. */
static void close_fold(Scribe *scribe, size_t slot, uint64_t word, uint64_t monotonic_usec) {
    const Fold *fold = find_fold(scribe, slot, word);
    Seen seen;

    if (FOLD_REPEATS(word) == 0)
        return;
    if (fold && seen_parse(fold->sighting, fold->size, &seen))
        write_record(scribe, &seen, FOLD_REPEATS(word), monotonic_usec);
    else
        scribe->lost++;
}

static void open_fold(Scribe *scribe, const Sighting *is, const void *sighting, size_t size) {
    Fold *fold = is->fold & FOLD_SILENT ? NULL : malloc(sizeof(Fold) + size);

    if (fold) {
        *fold = (Fold){FOLD_TAG(is->fold), size};
        memcpy(fold->sighting, sighting, size);
    }
    free(scribe->folds[is->slot]);
    scribe->folds[is->slot] = fold;
}

void scribe_take(const void *sighting, size_t size, void *userdata) {
    Scribe *scribe = userdata;
    Seen seen;

    if (!seen_parse(sighting, size, &seen)) {
        scribe->lost++;
        return;
    }
    if (seen.is.flags & SIGHTING_FOLDS) {
        close_fold(scribe, seen.is.slot, seen.is.displaced, seen.is.time / 1000);
        open_fold(scribe, &seen.is, sighting, size);
    }
    write_record(scribe, &seen, 0, seen.is.time / 1000);
}

void scribe_mark(Scribe *scribe, const __u64 folds[static FOLD_SLOTS]) {
    for (size_t slot = 0; slot < FOLD_SLOTS; slot++)
        scribe->marks[slot] = __atomic_load_n(&folds[slot], __ATOMIC_ACQUIRE);
    scribe->is_marked = true;
}

/* A Sighting is sent before its first repeat is counted. So if it had repeats at the mark, it has come or is lost. */
static bool is_early(const Scribe *scribe, size_t slot, uint64_t word) {
    uint64_t mark = scribe->marks[slot];

    return scribe->is_marked && FOLD_REPEATS(word) > 0 && !find_fold(scribe, slot, word) &&
           (FOLD_TAG(mark) != FOLD_TAG(word) || FOLD_REPEATS(mark) == 0);
}

void scribe_settle(Scribe *scribe, __u64 folds[static FOLD_SLOTS], uint64_t monotonic_usec) {
    for (size_t slot = 0; slot < FOLD_SLOTS; slot++) {
        __u64 word = __atomic_load_n(&folds[slot], __ATOMIC_RELAXED);

        for (int try = 0; try < SETTLE_TRIES && word != 0 && !is_early(scribe, slot, word); try++)
            if (__atomic_compare_exchange_n(&folds[slot], &word, 0, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {
                close_fold(scribe, slot, word, monotonic_usec);
                break;
            }
    }
    scribe->is_marked = false;
}
