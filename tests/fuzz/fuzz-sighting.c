/* Whatever a sample holds, it becomes a record or is counted, and no text in it starts a field. The input is a run of
 * samples, each behind two bytes of size. */

#include "fuzz.h"

#include "audit/scribe.h"
#include "base/text.h"

static void check(Record *record, void *userdata) {
    const char *fields = buffer_data(&record->fields);

    require(record->portion != PORTION_NONE && text_is_valid(fields, record->fields.size));
    require(startswith(fields, "MESSAGE="));
    for (const char *line = strchr(fields, '\n') + 1; *line; line = strchr(line, '\n') + 1)
        require(startswith(line, "CORDON_") && !startswith(line, "CORDON_TASK="));
    for (const char *c = fields; *c; c++)
        require(*c == '\n' || (unsigned char) *c >= ' ');
    ++*(uint64_t *) userdata;
    record_done(record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint64_t records = 0, samples = 0;
    AUTO(scribe_done) Scribe scribe = {check, &records};
    __u64 folds[FOLD_SLOTS] = {0};

    for (size_t length; size >= 2; data += 2 + length, size -= 2 + length, samples++) {
        length = MIN((size_t) (data[0] | data[1] << 8), size - 2);

        /* A copy of its own, so that a read past its end shows. */
        AUTO_FREE void *sample = malloc(length ?: 1);
        Seen seen;
        memcpy(sample, data + 2, length);
        scribe_take(sample, length, &scribe);
        if (seen_parse(sample, length, &seen))
            folds[seen.is.slot] = seen.is.fold + 1;
    }
    require(records + scribe.lost >= samples);
    scribe_settle(&scribe, folds, 0);
    require(records + scribe.lost <= 3 * samples);
    return 0;
}
