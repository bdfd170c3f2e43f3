#include "audit/loss.h"

#include <inttypes.h>

static const struct {
    const char *reason, *phrase, *gap;
} losses[LOSS_COUNT] = {
#define X(loss, reason, phrase, gap) {reason, phrase, gap},
    LOSSES(X)
#undef X
};

void loss_add_fields(Record *record, Loss loss, uint64_t count) {
    record_number(record, "CORDON_COUNT", count);
    record_text(record, "CORDON_REASON", losses[loss].reason);
}

Record loss_record(Loss loss, uint64_t count) {
    Record record = count == 0 ? record_new(AUDIT_LOST, "%s, so some records may be missing.", losses[loss].gap)
                               : record_new(AUDIT_LOST, "%" PRIu64 " record%s lost %s.", count,
                                            count == 1 ? " was" : "s were", losses[loss].phrase);

    loss_add_fields(&record, loss, count);
    return record;
}
