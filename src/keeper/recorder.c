#include "keeper/recorder.h"

#include <inttypes.h>
#include <time.h>

#include "audit/recording.h"
#include "base/timer.h"
#include "keeper/job.h"

/* What a record and a run take beside their data, so that a trickle cannot fill the journal. */
#define PIECE_COST 512
#define RUN_COST 16
/* Output waits this long for more to share its record. */
#define GATHER_USEC USEC_PER_SEC
#define RETRY_USEC (20 * USEC_PER_MSEC)
#define STALL_PATIENCE_USEC (5 * USEC_PER_SEC)
#define FLUSH_PATIENCE_USEC (20 * USEC_PER_SEC)

struct Recorder {
    sd_event *event;
    Journal *journal;
    Piece piece; /* of the command with that handle, from that offset */
    uint64_t handle, offset;
    uint64_t room, command_max;
    Buffer backlog; /* of Records */
    sd_event_source *gather, *retry;
};

int recorder_start(Keeper *keeper) {
    const Message *spec = &keeper->spec.message;

    if (!message_flag(spec, FIELD_RECORD))
        return 0;

    Recorder *recorder = keeper->recorder = calloc(1, sizeof(Recorder));
    if (!recorder)
        return -ENOMEM;
    recorder->event = keeper->event;
    recorder->room = message_number(spec, FIELD_RECORD_SIZE, 0);
    recorder->command_max = message_number(spec, FIELD_RECORD_COMMAND_SIZE, 0);
    return journal_new(JOURNAL_SOCKET, RECORDING_IDENTIFIER, spec, keeper->event, &recorder->journal);
}

int recorder_identify(Keeper *keeper) {
    return keeper->recorder ? journal_identify(keeper->recorder->journal, RECORDING_IDENTIFIER, &keeper->spec.message)
                            : 0;
}

static void feed(Recorder *recorder) {
    while (recorder->backlog.size > 0 && !journal_is_behind(recorder->journal)) {
        Record record;

        memcpy(&record, buffer_data(&recorder->backlog), sizeof(record));
        buffer_consume(&recorder->backlog, sizeof(record));
        journal_write(recorder->journal, &record);
    }
}

static int on_retry(sd_event_source *source, uint64_t now, void *userdata) {
    Recorder *recorder = userdata;

    feed(recorder);
    if (recorder->backlog.size > 0)
        (void) timer_set(recorder->event, &recorder->retry, RETRY_USEC, on_retry, recorder);
    return 0;
}

/* Sends the piece, which may be empty, in that record. */
static void send_piece(Recorder *recorder, Record *record) {
    record_number(record, "CORDON_HANDLE", recorder->handle);
    record_number(record, "CORDON_OFFSET", recorder->offset);
    piece_write(&recorder->piece, record);
    recorder->room -= MIN(recorder->room, PIECE_COST + RUN_COST * recorder->piece.run_count);
    piece_done(&recorder->piece);

    buffer_append(&recorder->backlog, record, sizeof(*record));
    if (recorder->backlog.failed) {
        recorder->backlog.failed = false;
        record_done(record);
        journal_count_lost(recorder->journal, LOSS_JOURNAL, 1);
    }
    (void) on_retry(NULL, 0, recorder);
}

static int send_gathered(sd_event_source *source, uint64_t now, void *userdata) {
    Recorder *recorder = userdata;

    if (recorder->piece.run_count > 0) {
        Record record = record_new(AUDIT_RECORDING, "Command %" PRIu64 " printed %s.", recorder->handle,
                                   quantity_format_rounded(QUANTITY_SIZE, recorder->piece.data.size).text);
        send_piece(recorder, &record);
    }
    return 0;
}

/* Makes the piece one that this command's output can go on in, at that offset. */
static void turn_to(Recorder *recorder, const Job *job, uint64_t offset) {
    if (recorder->handle != job->handle || recorder->offset + recorder->piece.data.size != offset)
        (void) send_gathered(NULL, 0, recorder);
    if (recorder->piece.run_count == 0) {
        recorder->handle = job->handle;
        recorder->offset = offset;
    }
}

static uint64_t printed(const Job *job) {
    return job->channels[1].total + job->channels[2].total;
}

void recorder_add(Job *job, int stream, const char *data, size_t size) {
    Recorder *recorder = job->keeper->recorder;

    /* Nothing is kept after a cut. */
    if (!recorder || job->operation != OPERATION_COMMAND || job->recorded + size != printed(job))
        return;

    uint64_t time = now_usec(CLOCK_MONOTONIC) - job->started;
    for (size_t wanted; (wanted = MIN(size, MIN(recorder->room, recorder->command_max - job->recorded))) > 0;) {
        turn_to(recorder, job, job->recorded);
        if (recorder->piece.run_count == 0)
            (void) timer_set(recorder->event, &recorder->gather, GATHER_USEC, send_gathered, recorder);

        size_t taken = piece_add(&recorder->piece, stream, time, data, MIN(wanted, recorder->room));
        recorder->room -= taken;
        job->recorded += taken;
        data += taken;
        size -= taken;
        if (taken < wanted)
            (void) send_gathered(NULL, 0, recorder);
    }
    if (size == 0)
        return;

    const char *key = job->recorded == recorder->command_max ? "RecordCommandSizeMax" : "RecordSizeMax";
    Record record = record_new(AUDIT_RECORDING, "The recording of command %" PRIu64 " is cut after %s by %s=.",
                               job->handle, quantity_format_rounded(QUANTITY_SIZE, job->recorded).text, key);
    record.priority = LOG_NOTICE;
    record_text(&record, "CORDON_CUT", key);
    turn_to(recorder, job, job->recorded);
    send_piece(recorder, &record);
}

void recorder_settle(Job *job) {
    Recorder *recorder = job->keeper->recorder;

    if (!recorder || job->operation != OPERATION_COMMAND)
        return;

    Record record =
        record_new(AUDIT_RECORDING, "Command %" PRIu64 " printed %s in all, and %s is recorded.", job->handle,
                   quantity_format_rounded(QUANTITY_SIZE, printed(job)).text,
                   job->recorded == printed(job) ? "that" : quantity_format_rounded(QUANTITY_SIZE, job->recorded).text);
    record_number(&record, "CORDON_BYTES", printed(job));
    turn_to(recorder, job, job->recorded);
    send_piece(recorder, &record);
}

uint64_t recorder_flush(Keeper *keeper) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + FLUSH_PATIENCE_USEC, left;
    Recorder *recorder = keeper->recorder;

    if (!recorder)
        return 0;
    do {
        feed(recorder);
        left = journal_flush(recorder->journal, STALL_PATIENCE_USEC);
    } while (left == 0 && recorder->backlog.size > 0 && now_usec(CLOCK_MONOTONIC) < deadline);
    return left + recorder->backlog.size / sizeof(Record);
}
