#include "audit/scribe.h"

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

static void write_record(Scribe *scribe, const Seen *seen, uint64_t repeats, uint64_t monotonic_usec) {
    Record record = seen_describe(seen, repeats);

    record_number(&record, "CORDON_TIME_USEC", scribe->epoch + monotonic_usec);
    scribe->sink(&record, scribe->userdata);
}

/* The word has left its slot. If we never saw how its fold began, we cannot say what was repeated. */
static void close_fold(Scribe *scribe, size_t slot, uint64_t word, uint64_t monotonic_usec) {
    bool is_known = scribe->folds[slot] && scribe->folds[slot]->tag == FOLD_TAG(word);
    AUTO_FREE Fold *fold = is_known ? TAKE_PTR(scribe->folds[slot]) : NULL;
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

void scribe_settle(Scribe *scribe, __u64 folds[static FOLD_SLOTS], uint64_t monotonic_usec) {
    for (size_t slot = 0; slot < FOLD_SLOTS; slot++)
        if (__atomic_load_n(&folds[slot], __ATOMIC_RELAXED) != 0)
            close_fold(scribe, slot, __atomic_exchange_n(&folds[slot], 0, __ATOMIC_SEQ_CST), monotonic_usec);
}
