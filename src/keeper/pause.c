#include "keeper/pause.h"

#include "base/timer.h"
#include "keeper/call.h"
#include "keeper/history.h"
#include "keeper/request.h"
#include "keeper/tier.h"

#define POLL_USEC (2 * USEC_PER_MSEC)
/* Less than busctl waits. */
#define PATIENCE_USEC (20 * USEC_PER_SEC)
#define WAITING_SIZE_MAX (64 * MIB)

Held *held_new(Client *client, const Message *message) {
    Held *held = malloc(sizeof(Held) + message->size);
    if (!held)
        return NULL;

    *held = (Held){client, *message};
    held->message.body = memcpy(held + 1, message->body, message->size);
    return held;
}

void held_reply(Held *held, Draft *draft) {
    draft_set_id(draft, held->message.id);
    if (held->client)
        client_reply(held->client, held->message.id, draft, NULL, 0);
    draft_done(draft);
}

void held_refuse(Held *held, const Error *error) {
    if (held->client)
        client_refuse(held->client, held->message.id, error);
}

static bool is_blocked(const Keeper *keeper) {
    return keeper->history->pause.kind || (keeper->history->awaits_files && !keeper->closing);
}

bool pause_is_on(const Keeper *keeper) {
    const Pause *pause = &keeper->history->pause;

    return is_blocked(keeper) || (!TAILQ_EMPTY(&pause->waiting) && !pause->replaying);
}

int pause_hold(Client *client, const Message *request, Error *error) {
    Pause *pause = &client->keeper->history->pause;

    if (pause->waiting_count >= CALLS_MAX || pause->waiting_size + request->size > WAITING_SIZE_MAX)
        return error_set(error, ERROR_BUSY, "%d calls or 64M of them are waiting for a snapshot, which is the limit",
                         CALLS_MAX);
    Held *held = held_new(client, request);
    if (!held)
        return error_oom(error);
    TAILQ_INSERT_TAIL(&pause->waiting, held, link);
    pause->waiting_count++;
    pause->waiting_size += request->size;
    return 0;
}

static int replay(sd_event_source *source, uint64_t now, void *userdata) {
    Keeper *keeper = userdata;
    Pause *pause = &keeper->history->pause;
    Error error;

    pause->replaying = true;
    while (!is_blocked(keeper) && !TAILQ_EMPTY(&pause->waiting)) {
        AUTO_FREE Held *held = TAILQ_FIRST(&pause->waiting);

        TAILQ_REMOVE(&pause->waiting, held, link);
        pause->waiting_count--;
        pause->waiting_size -= held->message.size;
        if (held->client && request_dispatch(held->client, &held->message, &error) < 0)
            held_refuse(held, &error);
    }
    pause->replaying = false;
    keeper_update(keeper);
    return 0;
}

/* From the event loop, since the job that has just ended is still in use. */
void pause_release(Keeper *keeper) {
    Pause *pause = &keeper->history->pause;

    if (!pause->kind && !TAILQ_EMPTY(&pause->waiting) && timer_set(keeper->event, &pause->timer, 0, replay, keeper) < 0)
        keeper_fail(keeper, "the keeper is out of memory");
}

static void finish(Keeper *keeper, const Job *job, const Error *failure) {
    Pause *pause = &keeper->history->pause;
    AUTO_FREE Held *request = TAKE_PTR(pause->request);
    const PauseKind *kind = TAKE_PTR(pause->kind);

    /* An alarm may have frozen the task since. */
    if (pause->stilling && keeper->ledger.state != TASK_FROZEN && tier_act(keeper, NULL, ACTION_THAW) < 0)
        keeper_fail(keeper, "it could not be thawed");
    kind->end(keeper, request, job, failure);
    pause_release(keeper);
}

void pause_end(Job *job) {
    finish(job->keeper, job, job->failed ? &job->error : NULL);
}

static bool is_running(const Keeper *keeper, bool commands) {
    const Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (!job->done && (job->operation == OPERATION_COMMAND) == commands)
            return true;
    return false;
}

static int tell_commands(Keeper *keeper, bool kill) {
    Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (kill && job->operation == OPERATION_COMMAND)
            job_kill(job, NULL);
    return tier_act(keeper, NULL, kill ? ACTION_KILL : ACTION_FREEZE);
}

/* Returns 1 once nothing can touch the files. */
static int make_still(Keeper *keeper, Pause *pause, Error *error) {
    bool overdue = now_usec(CLOCK_MONOTONIC) > pause->deadline, kills = pause->kind->kills;

    int r = keeper_check_open(keeper, false, error);
    if (r < 0)
        return r;
    if (is_running(keeper, false))
        return overdue ? error_set(error, ERROR_BUSY, "a copy or another file call is still under way after 20s") : 0;
    if (!pause->stilling && kills && keeper->ledger.held)
        return error_set(error, ERROR_TASK_FROZEN, "task %s is held because of a blocked connection", keeper->spec.id);
    if (!pause->stilling) {
        pause->stilling = true;
        pause->deadline = now_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
        overdue = false;
        if ((r = tell_commands(keeper, kills)) < 0)
            return error_errno(error, r, "cannot %s the commands", kills ? "kill" : "freeze");
    }

    if (kills ? !is_running(keeper, true) && tier_count(keeper, NULL, COUNTER_POPULATED) == 0
              : tier_count(keeper, NULL, COUNTER_FROZEN) == 1)
        return 1;
    return overdue ? error_set(error, ERROR_BUSY, "a process has not %s after 20s", kills ? "died" : "frozen") : 0;
}

static int advance(sd_event_source *source, uint64_t now, void *userdata) {
    Keeper *keeper = userdata;
    Pause *pause = &keeper->history->pause;
    Error error;

    int r = make_still(keeper, pause, &error);
    if (r > 0)
        r = pause->kind->begin(keeper, pause->request, &error);
    else if (r == 0 && (r = timer_set(keeper->event, &pause->timer, POLL_USEC, advance, keeper)) < 0)
        error_format_errno(&error, r, "cannot wait");
    if (r < 0)
        finish(keeper, NULL, &error);
    keeper_update(keeper);
    return 0;
}

int pause_start(Client *client, const Message *request, const PauseKind *kind, Error *error) {
    Pause *pause = &client->keeper->history->pause;

    pause->request = held_new(client, request);
    if (!pause->request)
        return error_oom(error);
    pause->kind = kind;
    pause->stilling = false;
    pause->deadline = now_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
    return advance(NULL, 0, client->keeper);
}

void pause_forget_client(Client *client) {
    Pause *pause = &client->keeper->history->pause;
    Held *held;

    if (pause->request && pause->request->client == client)
        pause->request->client = NULL;
    TAILQ_FOREACH (held, &pause->waiting, link)
        if (held->client == client)
            held->client = NULL;
}
