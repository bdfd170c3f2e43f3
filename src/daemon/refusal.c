#include "daemon/refusal.h"

#include <inttypes.h>

/* With what each record gives as CORDON_RULE. */
static const char *const rules[ERROR_KIND_COUNT] = {
    [ERROR_ACCESS_DENIED] = "role",   [ERROR_ABOVE_CEILING] = "ceiling",
    [ERROR_BLOCKED] = "block",        [ERROR_LIMIT_EXCEEDED] = "limit",
    [ERROR_BUSY] = "limit",           [ERROR_QUOTA_EXCEEDED] = "quota",
    [ERROR_HOST_DISK_FULL] = "quota",
};

bool error_is_refusal(const Error *error) {
    return error->kind < ERROR_KIND_COUNT && rules[error->kind];
}

static void add_caller(Record *record, const Refusal *refusal) {
    record_text(record, "CORDON_CALLER", refusal->caller);
    record_number(record, "CORDON_CALLER_UID", refusal->uid);
}

static void write_refusal(const Refusals *refusals, const Refusal *refusal, uint64_t count, bool is_repeat) {
    Record record = is_repeat
                        ? record_new(AUDIT_REFUSAL, "Refused %s to %s %" PRIu64 " more time%s: %s.", refusal->member,
                                     refusal->caller, count, count == 1 ? "" : "s", refusal->error.message)
                        : record_new(AUDIT_REFUSAL, "Refused %s to %s: %s.", refusal->member, refusal->caller,
                                     refusal->error.message);

    add_caller(&record, refusal);
    /* An owner may read their records, and this one would tell them that the task is there. */
    if (refusal->target[0])
        record_text(&record, "CORDON_TARGET", refusal->target);
    else {
        record_text(&record, "CORDON_OWNER", refusal->caller);
        record_number(&record, "CORDON_OWNER_UID", refusal->uid);
    }
    record_text(&record, "CORDON_METHOD", refusal->member);
    record_text(&record, "CORDON_ERROR", error_bus_name(refusal->error.kind));
    record_text(&record, "CORDON_REASON", refusal->error.message);
    record_number(&record, "CORDON_COUNT", count);
    record_verdict(&record, false, error_is_refusal(&refusal->error) ? rules[refusal->error.kind] : "owner");
    refusals->write(&record, refusals->userdata);
}

/* Without a Refusal, of several users. */
static void write_others(const Refusals *refusals, const Refusal *refusal, uint64_t count) {
    Record record = record_new(AUDIT_REFUSAL, "Refused %" PRIu64 " more call%s of %s, too many to describe.", count,
                               count == 1 ? "" : "s", refusal ? refusal->caller : "several users");

    if (refusal)
        add_caller(&record, refusal);
    record_number(&record, "CORDON_COUNT", count);
    record_verdict(&record, false, "various");
    refusals->write(&record, refusals->userdata);
}

static bool is_same(const Refusal *a, const Refusal *b) {
    return a->error.kind == b->error.kind && streq(a->member, b->member) && streq(a->target, b->target) &&
           streq(a->error.message, b->error.message);
}

void refusals_add(Refusals *refusals, const Refusal *refusal) {
    RefusalFold *theirs = NULL;
    size_t kinds = 0;

    for (size_t i = 0; i < refusals->count; i++) {
        RefusalFold *fold = &refusals->folds[i];

        if (fold->refusal.uid != refusal->uid)
            continue;
        if (is_same(&fold->refusal, refusal)) {
            fold->repeats++;
            return;
        }
        theirs = theirs ?: fold;
        kinds++;
    }

    if (!refusals->folds)
        refusals->folds = reallocarray(NULL, REFUSAL_KINDS, sizeof(RefusalFold));
    if (!refusals->folds || refusals->count == REFUSAL_KINDS || kinds == REFUSAL_KINDS_PER_USER) {
        ++*(theirs ? &theirs->others : &refusals->others);
        return;
    }
    refusals->folds[refusals->count++] = (RefusalFold){*refusal};
    write_refusal(refusals, refusal, 1, false);
}

void refusals_flush(Refusals *refusals) {
    for (size_t i = 0; i < refusals->count; i++) {
        const RefusalFold *fold = &refusals->folds[i];

        if (fold->repeats > 0)
            write_refusal(refusals, &fold->refusal, fold->repeats, true);
        if (fold->others > 0)
            write_others(refusals, &fold->refusal, fold->others);
    }
    if (refusals->others > 0)
        write_others(refusals, NULL, refusals->others);
    free(refusals->folds);
    *refusals = (Refusals){refusals->write, refusals->userdata};
}
