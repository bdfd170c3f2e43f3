#include "keeper/rejoin.h"

#include "base/text.h"

#define SUMMARY_MAX 1024

Job *rejoin_find(const Keeper *keeper, const Message *request) {
    const char *id = message_text(request, FIELD_REQUEST);
    Job *job = NULL;

    if (id)
        TAILQ_FOREACH (job, &keeper->jobs, link)
            if (job->request && streq(job->request, id) &&
                (job->overflow == OVERFLOW_DROP_NEWEST) == (request->type == MESSAGE_EXEC))
                break;
    return job;
}

int rejoin_remember(Job *job, const Message *request) {
    const char *id = message_text(request, FIELD_REQUEST);
    AUTO(buffer_done) Buffer line = {0};

    FIELD_FOREACH (value, request)
        if (value.field == FIELD_ARGUMENT && line.size < SUMMARY_MAX) {
            buffer_append_string(&line, line.size > 0 ? " " : "");
            text_append_quoted(&line, value.data);
        }

    size_t size = MIN(line.size, SUMMARY_MAX);
    job->summary = strndup(buffer_data(&line), size - text_incomplete_tail(buffer_data(&line), size));
    job->request = id ? strdup(id) : NULL;
    return job->summary && (job->request || !id) ? 0 : -ENOMEM;
}

void rejoin_list(const Keeper *keeper, Draft *draft) {
    const Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link) {
        if (job->operation != OPERATION_COMMAND)
            continue;
        draft_bytes(draft, FIELD_ENTRY, NULL, 0);
        draft_number(draft, FIELD_HANDLE, job->handle);
        draft_text(draft, FIELD_COMMAND, job->summary);
        draft_text(draft, FIELD_REQUEST, job->request);
        draft_number(draft, FIELD_RUNNING, !job->done);
        draft_number(draft, FIELD_STATUS, job->done ? (uint64_t) job->status : UINT64_MAX);
    }
}
