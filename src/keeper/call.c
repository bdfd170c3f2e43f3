#include "keeper/call.h"

#include "base/text.h"
#include "base/timer.h"
#include "keeper/client.h"
#include "keeper/outcome.h"

#define RETRY_USEC (20 * USEC_PER_MSEC)

void call_free(Call *call) {
    TAILQ_REMOVE(&call->job->calls, call, link);
    call->job->keeper->call_count--;
    sd_event_source_disable_unref(call->timer);
    free(call);
}

static int on_expiry(sd_event_source *source, uint64_t now, void *userdata) {
    Call *call = userdata;
    Keeper *keeper = call->job->keeper;

    call->expired = true;
    call_try(call);
    keeper_update(keeper);
    return 0;
}

int call_start(Job *job, Client *client, const Message *request, uint64_t patience, Error *error) {
    Call *call = malloc(sizeof(Call));
    if (!call)
        return error_oom(error);

    *call = (Call){job, client, request->type, request->id, message_flag(request, FIELD_BASE64), patience == 0};
    TAILQ_INSERT_TAIL(&job->calls, call, link);
    job->keeper->call_count++;
    if (patience > 0 && timer_set(job->keeper->event, &call->timer, patience, on_expiry, call) < 0)
        call->expired = true;
    call_try(call);
    return 0;
}

static void add_output(const Call *call, Draft *draft) {
    uint64_t dropped = 0;
    bool replaced = false, more = !call->job->done;

    for (int i = 1; i < 3; i++) {
        Channel *channel = &call->job->channels[i];
        Buffer again = {0};

        /* This answer, too, may be lost with cordond. */
        if (call->type == MESSAGE_EXEC && call->job->request)
            buffer_append(&again, buffer_data(&channel->data), channel_available(channel, call->base64));
        replaced |= channel_take(channel, channel_available(channel, call->base64), call->base64, draft,
                                 i == 1 ? FIELD_STDOUT : FIELD_STDERR);
        /* The start of a character that the bound cut. */
        if (call->type == MESSAGE_EXEC) {
            channel->dropped += channel->data.size;
            buffer_done(&channel->data);
            channel->data = again;
        }
        more |= channel->data.size > 0 && !channel->attached && call->type != MESSAGE_EXEC;
        dropped += channel->dropped;
        if (call->job->overflow != OVERFLOW_DROP_NEWEST)
            channel->dropped = 0;
    }
    draft_number(draft, FIELD_RUNNING, more);
    draft_number(draft, FIELD_TRUNCATED, dropped > 0);
    draft_number(draft, FIELD_DROPPED, dropped);
    draft_number(draft, FIELD_REPLACED, replaced);
}

static void add_file(const Call *call, Draft *draft) {
    Channel *channel = &call->job->channels[1];
    size_t size = channel_available(channel, call->base64);

    draft_number(draft, FIELD_BYTES, size);
    draft_number(draft, FIELD_TRUNCATED, channel->dropped > 0);
    draft_number(draft, FIELD_REPLACED, channel_take(channel, size, call->base64, draft, FIELD_STDOUT));
}

/* The task wrote this message. Only the fields of an entry pass, and only as valid text. */
static int add_entries(const Call *call, Draft *draft, Error *error) {
    const Buffer *output = &call->job->channels[1].data;
    size_t count = 0;
    Message message;

    if (message_parse(buffer_data(output), output->size, ENTRIES_SIZE_MAX + 64 * KIB, &message) <= 0)
        return error_set(error, ERROR_FAILED, "the task gave no valid listing");

    draft_number(draft, FIELD_TRUNCATED, message_flag(&message, FIELD_TRUNCATED));
    FIELD_FOREACH (value, &message) {
        AUTO(buffer_done) Buffer text = {0};

        count += value.field == FIELD_ENTRY;
        if (count == 0 || count > ENTRIES_MAX)
            continue;
        if (value.field == FIELD_ENTRY)
            draft_bytes(draft, value.field, NULL, 0);
        if (value.field == FIELD_SIZE || value.field == FIELD_MODE || value.field == FIELD_MODIFIED)
            draft_number(draft, value.field, value_number(&value));
        if (value.field == FIELD_NAME || value.field == FIELD_TYPE || value.field == FIELD_TARGET) {
            if (text_append_valid(&text, value.data, value.size))
                draft_number(draft, FIELD_REPLACED, true);
            draft_text(draft, value.field, buffer_data(&text));
        }
    }
    return 0;
}

static bool can_answer(const Call *call) {
    const Job *job = call->job;

    if (job->done || call->expired)
        return true;
    if (call->type == MESSAGE_READ_OUTPUT)
        return channel_available(&job->channels[1], call->base64) + channel_available(&job->channels[2], call->base64) >
               0;
    return call->type == MESSAGE_WRITE_INPUT && job->channels[0].data.size == 0;
}

static int answer(const Call *call, Draft *draft, Error *error) {
    const Job *job = call->job;

    if (job->done && job->failed) {
        *error = job->error;
        return -EIO;
    }

    switch (call->type) {
    case MESSAGE_EXEC:
    case MESSAGE_READ_OUTPUT:
        outcome_describe(job, draft);
        add_output(call, draft);
        return 0;
    case MESSAGE_WAIT:
        outcome_describe(job, draft);
        draft_number(draft, FIELD_RUNNING, !job->done);
        return 0;
    case MESSAGE_READ_FILE:
    case MESSAGE_READ_DIFF:
        add_file(call, draft);
        return 0;
    case MESSAGE_LIST_DIRECTORY:
    case MESSAGE_STAT:
        return add_entries(call, draft, error);
    default:
        return 0;
    }
}

void call_try(Call *call) {
    if (!can_answer(call))
        return;
    /* Answers can be three times the size of the output in them, so only so many are made ahead of cordond. */
    if (client_is_behind(call->client) && call->job->keeper->init &&
        timer_set(call->job->keeper->event, &call->timer, RETRY_USEC, on_expiry, call) >= 0)
        return;

    AUTO(draft_done) Draft draft = draft_new(MESSAGE_REPLY, call->id);
    Error error;

    if (answer(call, &draft, &error) < 0)
        client_refuse(call->client, call->id, &error);
    else
        client_reply(call->client, call->id, &draft, NULL, 0);
    call_free(call);
}
