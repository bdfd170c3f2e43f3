#include "keeper/guest.h"

#include <time.h>

#include "base/quantity.h"

#define ERRNO_MAX 4095
/* A fold keeps a copy of its sighting. */
#define SIGHTING_SIZE_MAX (SIGHTING_ARGUMENTS_MAX + 32 * KIB)

GuestLine guest_line_new(int fd) {
    return (GuestLine){stream_new(fd, GUEST_ANSWER_MAX, false)};
}

static uint64_t time_until(uint64_t deadline) {
    return deadline - MIN(deadline, now_usec(CLOCK_MONOTONIC));
}

int guest_line_call(GuestLine *line, GuestCall call, const char *path, const void *data, size_t size, uint64_t deadline,
                    Message *ret) {
    AUTO(draft_done) Draft request = draft_new(MESSAGE_GUEST, ++line->last_call);

    draft_number(&request, FIELD_OPERATION, call);
    draft_text(&request, FIELD_PATH, path);
    draft_bytes(&request, FIELD_DATA, data ?: "", size);
    int r = line->fault
                ?: stream_queue(&line->stream, &request, NULL, 0)
                ?: stream_flush_wait(&line->stream, time_until(deadline))
                ?: stream_receive(&line->stream, time_until(deadline), ret);
    if (r >= 0 && (ret->type != MESSAGE_REPLY || ret->id != line->last_call ||
                   message_number(ret, FIELD_STATUS, UNLIMITED) > ERRNO_MAX))
        r = -EBADMSG;
    if (r < 0)
        return line->fault = r;
    return -(int) message_number(ret, FIELD_STATUS, 0);
}

int guest_parse_disk(const Message *answer, GuestDisk *ret) {
    Value value = message_value(answer, FIELD_DATA);

    if (value.size != sizeof(*ret))
        return -EBADMSG;
    memcpy(ret, value.data, sizeof(*ret));
    return ret->block_size == 4 * KIB && ret->blocks <= UINT32_MAX && ret->free <= ret->blocks &&
                   ret->available <= ret->free
               ? 0
               : -EBADMSG;
}

int guest_parse_tally(const Message *answer, GuestTally *ret, bool *ret_settles) {
    Value tally = message_value(answer, FIELD_DATA);

    if (tally.size != sizeof(*ret) && tally.size != offsetof(GuestTally, folds))
        return -EBADMSG;
    FIELD_FOREACH (value, answer)
        if (value.field == FIELD_ENTRY && value.size > SIGHTING_SIZE_MAX)
            return -EBADMSG;
    *ret = (GuestTally){0};
    memcpy(ret, tally.data, tally.size);
    *ret_settles = tally.size == sizeof(*ret);
    return ret->overruns <= UINT32_MAX && ret->withheld <= UINT32_MAX ? 0 : -EBADMSG;
}
