#include "keeper/outcome.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/text.h"
#include "keeper/group.h"
#include "keeper/job.h"
#include "keeper/recorder.h"
#include "keeper/tap.h"

#define STATUS_TIMEOUT 124
/* Of a command line, in a record's sentence. CORDON_ARGV has all of it. */
#define SUMMARY_MAX 200
/* What LogOutput= writes for one task. Each line costs its length and this much more. */
#define OUTPUT_LOGGED_MAX (32 * MIB)
#define OUTPUT_LINE_COST 256

static void write_job_record(const Job *job, Record *record) {
    record_number(record, "CORDON_HANDLE", job->handle);
    journal_write(job->keeper->journal, record);
}

void outcome_record_command(const Job *job, const Message *request) {
    AUTO(buffer_done) Buffer line = {0};

    FIELD_FOREACH (value, request)
        if (value.field == FIELD_ARGUMENT) {
            buffer_append_string(&line, line.size > 0 ? " " : "");
            text_append_quoted(&line, value.data);
        }

    size_t shown = MIN(line.size, SUMMARY_MAX);
    shown -= text_incomplete_tail(buffer_data(&line), shown);
    Record record = record_new(AUDIT_COMMAND, "Command %" PRIu64 " starts: %.*s%s", job->handle, (int) shown,
                               buffer_data(&line), shown < line.size ? "..." : "");
    record_text(&record, "CORDON_ARGV", buffer_data(&line));
    record_text(&record, "CORDON_DIRECTORY", message_text(request, FIELD_DIRECTORY) ?: TASK_WORKSPACE);
    record_text(&record, "CORDON_CALLER", job->caller);
    write_job_record(job, &record);
}

void outcome_record_output(Job *job, int stream, const char *data, size_t size) {
    Keeper *keeper = job->keeper;
    uint64_t lost = 0;

    recorder_add(job, stream, data, size);
    if (job->operation != OPERATION_COMMAND || !message_flag(&keeper->spec.message, FIELD_LOG_OUTPUT))
        return;

    for (const char *end = data + size, *stop; data < end; data = stop + (stop < end)) {
        stop = memchr(data, '\n', (size_t) (end - data)) ?: end;
        /* Output must never crowd out the records that a task would rather not have written. */
        if (keeper->output_logged > OUTPUT_LOGGED_MAX || journal_is_behind(keeper->journal)) {
            lost++;
            continue;
        }
        keeper->output_logged += (uint64_t) (stop - data) + OUTPUT_LINE_COST;

        AUTO(buffer_done) Buffer line = {0};
        text_append_escaped(&line, data, (size_t) (stop - data));
        /* The prefix keeps a task's words from passing for cordon's. */
        Record record = record_new(AUDIT_OUTPUT, "Command %" PRIu64 " printed: %s", job->handle, buffer_data(&line));
        record_text(&record, "CORDON_STREAM", stream == 1 ? "stdout" : "stderr");
        write_job_record(job, &record);
    }
    if (lost > 0)
        journal_count_lost(keeper->journal, keeper->output_logged > OUTPUT_LOGGED_MAX ? LOSS_BUDGET : LOSS_JOURNAL,
                           lost);
}

static bool died_with_task(const Job *job) {
    return job->signal == SIGKILL && !job->breach.key && job->keeper->ledger.state == TASK_ENDED && job->killed;
}

static const char *result_of(const Job *job) {
    if (job->failed)
        return "failed";
    if (job->breach.key && job->status != 0)
        return job->breach.result;
    return died_with_task(job) ? "stopped" : job->signal > 0 ? "signal" : "exit";
}

static void record_exit(const Job *job) {
    QuantityText wall = quantity_format_rounded(QUANTITY_TIME, job->wall_usec);
    Record record;

    if (job->failed)
        record =
            record_new(AUDIT_COMMAND_EXIT, "Command %" PRIu64 " could not start: %s.", job->handle, job->error.message);
    else if (job->signal > 0)
        record = record_new(AUDIT_COMMAND_EXIT, "Command %" PRIu64 " was ended by signal %d after %s.", job->handle,
                            job->signal, wall.text);
    else
        record = record_new(AUDIT_COMMAND_EXIT, "Command %" PRIu64 " exited with status %d after %s.", job->handle,
                            job->status, wall.text);
    record_number(&record, "CORDON_STATUS", job->failed ? 125 : (uint64_t) job->status);
    record_text(&record, "CORDON_RESULT", result_of(job));
    record_text(&record, "CORDON_LIMIT", job->breach.key);
    record_number(&record, "CORDON_WALL_USEC", job->wall_usec);
    record_number(&record, "CORDON_CPU_USEC", job->cpu_usec);
    record_number(&record, "CORDON_MEMORY_PEAK", job->memory_peak);
    write_job_record(job, &record);
}

static void record_transfer(const Job *job) {
    static const struct {
        const char *name, *past;
        int stream; /* that the data crosses, or -1 */
    } operations[OPERATION_COUNT] = {
        [OPERATION_READ] = {"read", "read", 1},           [OPERATION_WRITE] = {"write", "wrote", 0},
        [OPERATION_LIST] = {"list", "listed", -1},        [OPERATION_STAT] = {"stat", "looked at", -1},
        [OPERATION_REMOVE] = {"remove", "removed", -1},   [OPERATION_IMPORT] = {"import", "copied an archive into", 0},
        [OPERATION_EXPORT] = {"export", "copied out", 1},
    };
    int stream = operations[job->operation].stream;
    uint64_t bytes = stream < 0 ? 0 : job->channels[stream].total - job->channels[stream].dropped;
    Record record;

    if (job->failed)
        record = record_new(AUDIT_TRANSFER, "A file call by %s failed: %s.", job->caller, job->error.message);
    else if (stream < 0)
        record = record_new(AUDIT_TRANSFER, "%s %s %s.", job->caller, operations[job->operation].past, job->path);
    else
        record = record_new(AUDIT_TRANSFER, "%s %s %s (%s).", job->caller, operations[job->operation].past, job->path,
                            quantity_format_rounded(QUANTITY_SIZE, bytes).text);
    record_text(&record, "CORDON_OPERATION", operations[job->operation].name);
    record_text(&record, "CORDON_PATH", job->path);
    record_number(&record, "CORDON_BYTES", bytes);
    record_text(&record, "CORDON_RESULT", job->failed ? "failed" : "done");
    record_text(&record, "CORDON_CALLER", job->caller);
    write_job_record(job, &record);
}

static void explain_broken_transfer(Job *job) {
    job->failed = true;
    if (job->breach.key)
        error_format(&job->error, ERROR_LIMIT_EXCEEDED, "%s", breach_sentence(&job->breach, "The file call").text);
    else if (keeper_check_open(job->keeper, false, &job->error) >= 0)
        error_format(&job->error, ERROR_FAILED, "the file call on \"%.700s\" was cut short with status %d", job->path,
                     job->status);
}

void outcome_settle(Job *job) {
    job->wall_usec = job->exited_at - job->started;
    /* Whatever it believes, what it read or wrote may be wrong. */
    if (job->keeper->ledger.result == RESULT_DISK_FAILED) {
        job->killed = true;
        job->signal = SIGKILL;
        job->status = 128 + SIGKILL;
        job->breach = (Breach){0};
    }
    if (job->breach.key && streq(job->breach.result, "timeout")) {
        /* It may have got to its own end first. */
        if (job->signal == SIGKILL)
            job->status = STATUS_TIMEOUT;
        else
            job->breach = (Breach){0};
    }

    if (job->operation != OPERATION_COMMAND) {
        if (!job->failed && job->status != 0)
            explain_broken_transfer(job);
        if (!tap_settle(job))
            record_transfer(job);
        return;
    }
    job->cpu_usec = tier_count(job->keeper, job->group, COUNTER_CPU_USEC);
    job->memory_peak = tier_count(job->keeper, job->group, COUNTER_MEMORY_PEAK);
    recorder_settle(job);
    record_exit(job);
}

void outcome_describe(const Job *job, Draft *draft) {
    const Ledger *ledger = &job->keeper->ledger;
    Sentence sentence;

    draft_text(draft, FIELD_TASK, job->keeper->spec.id);
    draft_number(draft, FIELD_HANDLE, job->handle);
    draft_number(draft, FIELD_STATUS, job->done ? (uint64_t) job->status : UINT64_MAX);
    draft_texts(draft, FIELD_BLOCKED, job->blocked);
    if (job->blocked_omitted > 0)
        draft_number(draft, FIELD_OMITTED, job->blocked_omitted);
    if (!job->done)
        return;

    draft_text(draft, FIELD_RESULT, result_of(job));
    if (job->signal > 0)
        draft_number(draft, FIELD_SIGNAL, (uint64_t) job->signal);
    if (job->breach.key) {
        draft_text(draft, FIELD_LIMIT, job->breach.key);
        draft_number(draft, FIELD_LIMIT_VALUE, job->breach.value);
        draft_text(draft, FIELD_MESSAGE, breach_sentence(&job->breach, "The command").text);
    } else if (died_with_task(job)) {
        snprintf(sentence.text, sizeof(sentence.text), "The task %s.", task_result_phrase(ledger->result));
        draft_text(draft, FIELD_MESSAGE, sentence.text);
    }
    if (ledger->state == TASK_ENDED)
        draft_text(draft, FIELD_TASK_RESULT, task_result_name(ledger->result));
    if (job->is_last)
        draft_number(draft, FIELD_LAST, true);
    draft_number(draft, FIELD_WALL_USEC, job->wall_usec);
    draft_number(draft, FIELD_CPU_USEC, job->cpu_usec);
    draft_number(draft, FIELD_MEMORY_PEAK, job->memory_peak);
}
