#include "keeper/tap.h"

#include <endian.h>
#include <inttypes.h>

#include "keeper/tier.h"

DEFINE_CLEANUP(Tap *, tap_free)

Tap *tap_free(Tap *tap) {
    if (!tap)
        return NULL;
    archive_unref(tap->sink);
    archive_unref(tap->source);
    buffer_done(&tap->fetch);
    free(tap);
    return NULL;
}

static Tap *tap_new(Archive *source, Archive *sink, TapHandler *on_end) {
    Tap *tap = malloc(sizeof(Tap));

    if (tap)
        *tap = (Tap){archive_ref(sink), archive_ref(source), .on_end = on_end};
    return tap;
}

static void describe_chain(Draft *request, const Archive *archive) {
    if (!archive)
        return;
    describe_chain(request, archive->previous);

    Buffer text = {0};
    buffer_printf(&text, "%" PRIu64 " %s", archive->size, archive->path);
    draft_text(request, FIELD_ARCHIVE, buffer_data(&text));
    request->buffer.failed |= text.failed;
    buffer_done(&text);
}

int tap_start(Keeper *keeper, Operation operation, Draft *request, Archive *source, Archive *sink, TapHandler *on_end,
              Job **ret, Error *error) {
    AUTO(tap_freep) Tap *tap = tap_new(source, sink, on_end);
    Message message;

    describe_chain(request, source);
    draft_number(request, FIELD_SCRATCH_DEVICE, tier_scratch_device(keeper));
    draft_number(request, FIELD_LOSSLESS, true);
    if (!tap || draft_seal(request, 0) < 0 ||
        message_parse(buffer_data(&request->buffer), request->buffer.size, MESSAGE_SIZE_MAX, &message) <= 0)
        return error_oom(error);

    int r = job_start(keeper, operation, &message, ret, error);
    if (r < 0)
        return r;
    (*ret)->tap = TAKE_PTR(tap);
    /* No caller may write to it. */
    (*ret)->channels[0].attached = true;
    return 0;
}

int tap_copy_input(Job *job, Archive *sink, TapHandler *on_end) {
    job->tap = tap_new(NULL, sink, on_end);
    return job->tap ? 0 : -ENOMEM;
}

void tap_input(Job *job, const char *data, size_t size) {
    Tap *tap = job->tap;

    if (tap && job->operation == OPERATION_IMPORT && !tap->failed)
        tap->failed = archive_append(tap->sink, data, size, &tap->error) < 0;
}

/* One at a time, so init can make us hold only so much. */
static int fetch(Job *job, const char *data, size_t size) {
    Buffer *input = &job->channels[0].data;
    Tap *tap = job->tap;
    Fetch wanted;

    if (tap->fetch.size + size > sizeof(wanted) || input->size > 0)
        return -EPROTO;
    buffer_append(&tap->fetch, data, size);
    if (tap->fetch.size < sizeof(wanted))
        return tap->fetch.failed ? -ENOMEM : 0;
    memcpy(&wanted, buffer_data(&tap->fetch), sizeof(wanted));
    buffer_truncate(&tap->fetch, 0);
    return le64toh(wanted.length) > FETCH_MAX
               ? -EPROTO
               : chain_read(tap->source, le64toh(wanted.offset), le64toh(wanted.length), input);
}

bool tap_output(Channel *channel, const char *data, size_t size) {
    Job *job = channel->job;
    Tap *tap = job->tap;

    if (!tap || job->operation == OPERATION_IMPORT || (channel->number == 1 && !tap->sink))
        return false;
    if (tap->failed)
        return true;

    int r = channel->number == 1 ? archive_append(tap->sink, data, size, &tap->error) : fetch(job, data, size);
    if (r < 0 && channel->number == 2)
        error_format_errno(&tap->error, r, "cannot read what was kept");
    tap->failed = r < 0;
    /* Rather than kill it, so that it takes off the permissions that it has put on. */
    for (int i = 0; i < 2 && tap->failed; i++)
        channel_close(&job->channels[i]);
    return true;
}

bool tap_settle(Job *job) {
    if (!job->tap)
        return false;
    if (job->tap->failed && job->operation != OPERATION_IMPORT) {
        job->failed = true;
        job->error = job->tap->error;
    }
    if (job->tap->sink)
        store_report(job->tap->sink->store);
    job->tap->on_end(job);
    job->tap = tap_free(job->tap);
    return job->operation != OPERATION_IMPORT && job->operation != OPERATION_EXPORT;
}
