/* Whatever gVisor's kernel sends, the census stays in bounds and no text starts a field of a record. The input is a run
 * of messages, each behind two bytes of size. */

#include "fuzz.h"

#include "audit/census.h"
#include "base/text.h"

static void check(Seen *seen, void *userdata) {
    Record record = seen_describe(seen, 0);
    const char *fields = buffer_data(&record.fields);

    require(text_is_valid(fields, record.fields.size) && startswith(fields, "MESSAGE="));
    for (const char *line = strchr(fields, '\n') + 1; *line; line = strchr(line, '\n') + 1)
        require(startswith(line, "CORDON_") && !startswith(line, "CORDON_TASK="));
    record_done(&record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO(census_done) Census census = {check};

    for (size_t length; size >= 2; data += 2 + length, size -= 2 + length) {
        length = MIN((size_t) (data[0] | data[1] << 8), size - 2);

        /* A copy of its own, so that a read past its end shows. */
        AUTO_FREE void *message = malloc(length ?: 1);
        memcpy(message, data + 2, length);
        (void) census_take(&census, message, length);
    }
    for (size_t i = 0; i < census.count; i++)
        require(census.members[i].threads > 0 && census_find(&census, census.members[i].pid) == &census.members[i]);
    return 0;
}
