#include "keeper/channel.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "base/text.h"
#include "keeper/init.h"
#include "keeper/outcome.h"
#include "keeper/tap.h"
#include "keeper/tier.h"

/* Several times what a pipe holds. So its reader has it by now, and neither cordond nor the bus still has a copy that
 * init could make them wait for. */
#define BYPASS_AFTER_PAGES 64

Channel channel_new(Job *job, int number) {
    return (Channel){.job = job, .number = number, .window = STREAM_WINDOW};
}

void channel_done(Channel *channel) {
    channel->pipe = sd_event_source_disable_unref(channel->pipe);
    buffer_done(&channel->data);
}

static void tell_init(const Channel *channel, MessageType type, Field field, const void *data, size_t size) {
    Draft draft = draft_new(type, channel->job->handle);

    draft_number(&draft, FIELD_STREAM, (uint64_t) channel->number);
    if (field == FIELD_DATA)
        draft_bytes(&draft, field, data, size);
    else
        draft_number(&draft, field, size);
    if (!channel->job->exited)
        (void) link_send(init_link(channel->job->keeper, channel->job->operation), &draft);
    draft_done(&draft);
}

void channel_close(Channel *channel) {
    if (!channel->closed)
        tell_init(channel, MESSAGE_CLOSE, FIELD_LENGTH, NULL, 0);
    channel->closed = true;
    channel_done(channel);
}

int channel_add_input(Channel *channel, const Message *request, Error *error) {
    Value value = message_value(request, FIELD_DATA);

    if (value.size == 0)
        return 0;
    if (channel->closed || channel->ending || channel->attached)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the command's input is %s",
                         channel->attached ? "attached to a pipe" : "closed");
    if (!jobs_make_room(channel->job->keeper, value.size))
        return error_set(error, ERROR_BUSY, "the task holds 64M of input and output, which is the limit");

    if (!message_flag(request, FIELD_DATA_BASE64))
        buffer_append(&channel->data, value.data, value.size);
    else if (base64_decode(&channel->data, value.data, value.size) == -EINVAL)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the data is not valid base64");
    return channel->data.failed ? error_oom(error) : 0;
}

static void keep_output(Channel *channel, const char *data, size_t size) {
    const Job *job = channel->job;
    uint64_t room = jobs_make_room(job->keeper, size) ? job->output_max : channel->data.size;

    if (job->overflow == OVERFLOW_DROP_NEWEST) {
        /* Once there is a gap, what follows it is of no use. */
        size_t kept = channel->dropped > 0 ? 0 : MIN(size, room - channel->data.size);

        channel->dropped += size - kept;
        size = kept;
    }
    buffer_append(&channel->data, data, size);
    if (job->overflow == OVERFLOW_DROP_OLDEST && channel->data.size > room) {
        channel->dropped += channel->data.size - room;
        buffer_consume(&channel->data, channel->data.size - room);
    }
}

bool channel_is_flowing(const Channel *channel) {
    return channel->pipe || channel->bypass == BYPASS_ON;
}

int channel_receive(Channel *channel, const Message *message) {
    Value value = message_value(message, FIELD_DATA);
    uint64_t credit = message_number(message, FIELD_LENGTH, 0);

    if (channel->number == 0 && message->type == MESSAGE_CLOSE)
        channel_close(channel);
    else if (channel->number == 0 && message->type == MESSAGE_CREDIT &&
             credit <= STREAM_WINDOW - (uint64_t) channel->window)
        channel->window += (int64_t) credit;
    else if (channel->bypass == BYPASS_OFFERED && message->type == MESSAGE_OUTLET) {
        channel->bypass = message_flag(message, FIELD_CLOSE) ? BYPASS_OVER : BYPASS_ON;
        channel->closed |= channel->bypass == BYPASS_ON;
        if (channel->closed)
            channel_done(channel);
    } else if (channel->bypass == BYPASS_ON && message->type == MESSAGE_CLOSE)
        channel->bypass = BYPASS_OVER;
    else if (channel->number > 0 && message->type == MESSAGE_DATA && value.data &&
             (int64_t) value.size <= channel->window + (int64_t) STREAM_FINAL_MAX) {
        channel->window -= (int64_t) value.size;
        channel->total += value.size;
        outcome_record_output(channel->job, channel->number, value.data, value.size);
        if (!channel->closed && !tap_output(channel, value.data, value.size))
            keep_output(channel, value.data, value.size);
    } else
        return -EBADMSG;
    return channel->data.failed ? -ENOMEM : 0;
}

static int on_pipe(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Channel *channel = userdata;
    Job *job = channel->job;

    if (channel->number == 0) {
        ssize_t n = fd_read_some(fd, &channel->data, STREAM_CHUNK);
        channel->ending = n == 0 || (n < 0 && n != -EAGAIN);
    } else if (events & EPOLLERR)
        channel_close(channel);

    job_update(job);
    if (job->done)
        keeper_update(job->keeper);
    return 0;
}

int channel_attach(Channel *channel) {
    bool is_input = channel->number == 0;
    int pair[2];

    if (pipe2(pair, O_CLOEXEC) < 0)
        return -errno;

    AUTO_CLOSE int ours = pair[!is_input], theirs = pair[is_input];
    /* A Tap has it, so this pipe leads nowhere. */
    if (channel->attached)
        return TAKE_FD(theirs);
    int r = fd_set_nonblocking(ours);
    if (r >= 0)
        r = sd_event_add_io(channel->job->keeper->event, &channel->pipe, ours, is_input ? EPOLLIN : 0, on_pipe,
                            channel);
    if (r < 0)
        return r;
    (void) sd_event_source_set_io_fd_own(channel->pipe, TAKE_FD(ours) >= 0);
    channel->attached = true;
    return TAKE_FD(theirs);
}

static void move_input(Channel *channel) {
    while (channel->data.size > 0 && channel->window > 0) {
        size_t size = MIN(MIN(channel->data.size, STREAM_CHUNK), (size_t) channel->window);

        tap_input(channel->job, buffer_data(&channel->data), size);
        tell_init(channel, MESSAGE_DATA, FIELD_DATA, buffer_data(&channel->data), size);
        buffer_consume(&channel->data, size);
        channel->window -= (int64_t) size;
        channel->total += size;
    }
    if (channel->closed || channel->job->exited || (channel->ending && channel->data.size == 0))
        channel_close(channel);
    else if (channel->pipe)
        (void) sd_event_source_set_enabled(channel->pipe,
                                           channel->data.size > 0 || channel->ending ? SD_EVENT_OFF : SD_EVENT_ON);
}

/* Not if the trail is to have the output. */
static bool wants_bypass(const Channel *channel) {
    const Keeper *keeper = channel->job->keeper;

    return channel->bypass == BYPASS_NOT_YET && channel->pipe &&
           channel->piped >= BYPASS_AFTER_PAGES * (uint64_t) getpagesize() && keeper->tier->has_outlets &&
           channel->job->operation == OPERATION_COMMAND && !channel->job->exited && !keeper->recorder &&
           !message_flag(&keeper->spec.message, FIELD_LOG_OUTPUT);
}

/* Once init has used up its credit and we have passed all on, so that the bytes keep their order. */
static void offer_bypass(Channel *channel) {
    if (channel->window > 0 || channel->data.size > 0)
        return;

    Draft draft = draft_new(MESSAGE_OUTLET, channel->job->handle);
    int pipe = sd_event_source_get_io_fd(channel->pipe);
    draft_number(&draft, FIELD_STREAM, (uint64_t) channel->number);
    channel->bypass = link_send_fds(channel->job->keeper->init, &draft, &pipe, 1) < 0 ? BYPASS_OVER : BYPASS_OFFERED;
}

static void move_output(Channel *channel) {
    const Job *job = channel->job;

    if (channel->pipe && channel->data.size > 0) {
        ssize_t n = write(sd_event_source_get_io_fd(channel->pipe), buffer_data(&channel->data), channel->data.size);
        if (n > 0) {
            buffer_consume(&channel->data, (size_t) n);
            channel->piped += (uint64_t) n;
        } else if (errno != EAGAIN)
            channel_close(channel);
    }
    if (channel->pipe && channel->data.size == 0 && job->done)
        channel_close(channel);
    if (channel->pipe)
        (void) sd_event_source_set_io_events(channel->pipe, channel->data.size > 0 ? EPOLLOUT : 0);

    if (wants_bypass(channel))
        offer_bypass(channel);
    if (wants_bypass(channel) || channel->bypass == BYPASS_OFFERED)
        return;

    int64_t allowed = STREAM_WINDOW;
    if (job->overflow == OVERFLOW_WAIT)
        allowed = MIN(allowed, (int64_t) (channel->attached ? STREAM_WINDOW : MAX(job->output_max, STREAM_CHUNK)) -
                                   (int64_t) channel->data.size);

    /* In large steps, unless the job has run dry. */
    int64_t credit = allowed - channel->window;
    if (!channel->closed && (credit >= (int64_t) STREAM_CHUNK || (credit > 0 && channel->window <= 0))) {
        tell_init(channel, MESSAGE_CREDIT, FIELD_LENGTH, NULL, (size_t) credit);
        channel->window = allowed;
    }
}

void channel_move(Channel *channel) {
    if (channel->number == 0)
        move_input(channel);
    else
        move_output(channel);
}

size_t channel_available(const Channel *channel, bool base64) {
    size_t size = MIN(channel->data.size, channel->job->operation == OPERATION_READ ? READ_MAX : OUTPUT_MAX);
    bool cut = channel->job->overflow == OVERFLOW_DROP_NEWEST && channel->dropped > 0;

    if (channel->attached)
        return 0;
    if (base64 || (channel->job->done && size == channel->data.size && !cut))
        return size;

    /* Where nothing else would come of a read, a broken character is better than no progress. */
    size_t tail = text_incomplete_tail(buffer_data(&channel->data), size);
    return tail == size && channel->job->done ? size : size - tail;
}

bool channel_take(Channel *channel, size_t size, bool base64, Draft *draft, Field field) {
    AUTO(buffer_done) Buffer text = {0};
    bool replaced = false;

    if (base64)
        base64_encode(&text, buffer_data(&channel->data), size);
    else
        replaced = text_append_valid(&text, buffer_data(&channel->data), size);
    draft_bytes(draft, field, buffer_data(&text), text.size);
    draft->buffer.failed |= text.failed;
    buffer_consume(&channel->data, size);
    channel_move(channel);
    return replaced;
}
