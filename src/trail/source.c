#include "trail/source.h"

#include <unistd.h>

#include "audit/record.h"

/* Escaping makes a value at most four times as long. */
#define FIELD_SIZE_MAX (4 * RECORD_VALUE_MAX + KIB)

int source_open(const char *directory, sd_journal **ret, Error *error) {
    AUTO(sd_journal_closep) sd_journal *journal = NULL;

    int r = directory ? sd_journal_open_directory(&journal, directory, 0)
                      : sd_journal_open(&journal, SD_JOURNAL_LOCAL_ONLY | SD_JOURNAL_SYSTEM);
    if (r < 0 && (directory || r != -EACCES))
        return error_errno(error, r, "cannot read the journal%s%.500s", directory ? " in " : "", directory ?: "");

    /* Without the right to them, there simply seem to be no files. */
    if (directory && sd_journal_next(journal) <= 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%.500s holds no journal files that you may read", directory);
    if (r < 0 || (!directory && geteuid() != 0 && sd_journal_next(journal) <= 0))
        return error_set(error, ERROR_ACCESS_DENIED, "the system journal is empty or cannot be read");
    *ret = TAKE_PTR(journal);
    return 0;
}

int source_match(sd_journal *journal, const char *name, const char *value) {
    AUTO(buffer_done) Buffer text = {0};

    buffer_printf(&text, "%s=%s", name, value);
    return text.failed ? -ENOMEM : sd_journal_add_match(journal, buffer_data(&text), text.size);
}

int source_envelope(sd_journal *journal, Envelope *ret) {
    const void *data;
    size_t size;

    /* A forger's field, however large, is not unpacked. */
    int r = sd_journal_set_data_threshold(journal, 2 * sizeof(Word));
    *ret = (Envelope){0};
    sd_journal_restart_data(journal);
    while (r >= 0 && (r = sd_journal_enumerate_available_data(journal, &data, &size)) > 0)
        envelope_add(ret, data, size);

    /* An entry that a power cut has torn is nobody's, and shows as a gap. */
    if (r == -EBADMSG || r == -EADDRNOTAVAIL) {
        *ret = (Envelope){0};
        return 0;
    }
    return r;
}

/* The journal gives fields in the order of its file, which differs on a collector. */
static int sort_labels(json_t *record) {
    const json_t *labels = json_object_get(record, "labels");
    if (json_object_size(labels) < 2)
        return 0;

    AUTO_FREE char *text = json_dumps(labels, JSON_SORT_KEYS);
    return json_object_set_new(record, "labels", text ? json_loads(text, 0, NULL) : NULL) < 0 ? -ENOMEM : 0;
}

int source_record(sd_journal *journal, const Envelope *envelope, json_t **ret, size_t *ret_size) {
    size_t size, total = 0;
    uint64_t received;
    const void *data;

    int r = sd_journal_get_realtime_usec(journal, &received);
    if (r < 0 || (r = sd_journal_set_data_threshold(journal, FIELD_SIZE_MAX)) < 0)
        return r;

    json_auto_t *record = entry_record_new(envelope, envelope_time(envelope, received));
    if (!record)
        return -ENOMEM;
    sd_journal_restart_data(journal);
    while ((r = sd_journal_enumerate_available_data(journal, &data, &size)) > 0) {
        if (entry_record_add(record, data, MIN(size, FIELD_SIZE_MAX)) < 0)
            return -ENOMEM;
        total += size;
    }
    if (r < 0 || (r = sort_labels(record)) < 0)
        return r;
    *ret = json_incref(record);
    *ret_size = total;
    return 0;
}
