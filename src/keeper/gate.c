#include "keeper/gate.h"

#include <sys/socket.h>
#include <time.h>

#include "base/fd.h"
#include "base/strv.h"
#include "base/text.h"
#include "keeper/client.h"
#include "keeper/job.h"
#include "keeper/tier.h"
#include "keeper/witness.h"
#include "policy/egress.h"
#include "unit/standby.h"

#define GATE_MESSAGE_MAX (8 * KIB)
#define FAREWELL_PATIENCE_USEC (9 * USEC_PER_SEC)
#define EXPOSES_WAITING_MAX 64
/* A SYNC has the ID of its job's handle. */
#define ID_EXPOSE (UINT64_C(1) << 63)

struct Expose {
    Client *client;
    uint64_t client_id, gate_id;
    TAILQ_ENTRY(Expose) link;
};

static void expose_free(Keeper *keeper, Expose *expose) {
    TAILQ_REMOVE(&keeper->exposes, expose, link);
    free(expose);
}

void gate_forget_client(const Client *client) {
    TAILQ_FOREACH_SAFE (expose, &client->keeper->exposes, link)
        if (expose->client == client)
            expose_free(client->keeper, expose);
}

static int refuse_without_gate(Error *error) {
    return error_set(error, ERROR_FAILED, "the task has no network any more: its gate has ended");
}

int gate_expose(Client *client, const Message *request, Error *error) {
    Keeper *keeper = client->keeper;
    size_t count = 0;
    Expose *expose;

    TAILQ_FOREACH (expose, &keeper->exposes, link)
        count++;
    if (count >= EXPOSES_WAITING_MAX)
        return error_set(error, ERROR_BUSY, "the task's gate is not answering");

    expose = malloc(sizeof(Expose));
    if (!expose)
        return error_oom(error);
    *expose = (Expose){client, request->id, ID_EXPOSE | ++keeper->last_expose};
    TAILQ_INSERT_TAIL(&keeper->exposes, expose, link);

    Draft draft = draft_new(MESSAGE_EXPOSE, expose->gate_id);
    draft_copy(&draft, request, FIELD_PORT);
    draft_copy(&draft, request, FIELD_HOST_PORT);
    draft_copy(&draft, request, FIELD_ALL_USERS);
    if (link_send(keeper->gate, &draft) >= 0)
        return 0;
    expose_free(keeper, expose);
    return refuse_without_gate(error);
}

static void copy_escaped(Draft *draft, const Message *from, Field field) {
    AUTO_FREE char *text = text_escaped(message_text(from, field) ?: "");

    draft_text(draft, field, text);
}

static void answer_expose(Keeper *keeper, const Message *answer) {
    Error error;

    TAILQ_FOREACH_SAFE (expose, &keeper->exposes, link) {
        if (answer && expose->gate_id != answer->id)
            continue;
        if (answer && answer->type == MESSAGE_REPLY) {
            Draft draft = draft_new(MESSAGE_REPLY, expose->client_id);

            copy_escaped(&draft, answer, FIELD_ADDRESS);
            client_reply(expose->client, expose->client_id, &draft, NULL, 0);
        } else {
            if (answer)
                message_error(answer, &error);
            else
                (void) refuse_without_gate(&error);
            client_refuse(expose->client, expose->client_id, &error);
        }
        expose_free(keeper, expose);
    }
}

/* The gate cannot tell which command made a connection, so every one that is running hears of it. */
static void tell_commands(Keeper *keeper, const char *sentence, uint64_t omitted) {
    Job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link) {
        if (job->done || job->operation != OPERATION_COMMAND)
            continue;
        job->blocked_omitted = saturating_add(job->blocked_omitted, omitted);
        if (sentence && !strv_contains(job->blocked, sentence) &&
            (strv_length(job->blocked) >= BLOCKED_MAX || strv_append(&job->blocked, sentence) < 0))
            job->blocked_omitted = saturating_add(job->blocked_omitted, 1);
    }
}

static void raise_alarm(Keeper *keeper, const char *cause) {
    OnDenied reaction = egress_on_denied(&keeper->spec.message);

    if (reaction != ON_DENIED_LOG)
        keeper_alarm(keeper, reaction == ON_DENIED_FREEZE, cause);
}

static void on_denied(Keeper *keeper, const Message *message) {
    AUTO_FREE char *sentence = text_escaped(message_text(message, FIELD_MESSAGE) ?: "blocked a connection");
    Draft draft = draft_new(MESSAGE_DENIED, 0);

    tell_commands(keeper, sentence, message_number(message, FIELD_OMITTED, 0));
    if (message_flag(message, FIELD_ALARM))
        raise_alarm(keeper, sentence ?: "");

    copy_escaped(&draft, message, FIELD_HOST);
    copy_escaped(&draft, message, FIELD_RULE);
    draft_copy(&draft, message, FIELD_PORT);
    clients_broadcast(keeper, &draft, true);
}

static void on_overrun(Keeper *keeper, const Message *message) {
    AUTO_FREE char *cause = text_escaped(message_text(message, FIELD_MESSAGE) ?: "");

    witness_overrun(keeper, cause ?: "");
}

static int give_socket(Keeper *keeper, const Message *request) {
    uint64_t family = message_number(request, FIELD_FAMILY, 0);
    Error error = {ERROR_FAILED, "cannot make a socket in the task's network"};

    AUTO_CLOSE int fd = keeper->last_expose > 0 && (family == AF_INET || family == AF_INET6)
                            ? socket((int) family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
                            : -1;
    if (fd >= 0) {
        Draft draft = draft_new(MESSAGE_REPLY, request->id);

        draft_number(&draft, FIELD_PORT, keeper->tier->relay_port);
        if (link_send_fds(keeper->gate, &draft, &fd, 1) >= 0)
            return 0;
    }
    return link_send_error(keeper->gate, request->id, &error);
}

static int on_message(Link *link, const Message *message, void *userdata) {
    Keeper *keeper = userdata;

    switch (message->type) {
    case MESSAGE_DENIED:
        on_denied(keeper, message);
        return 0;
    case MESSAGE_OVERRUN:
        on_overrun(keeper, message);
        return 0;
    case MESSAGE_CLOSE:
        keeper->gate_lost = message_number(message, FIELD_OMITTED, 0);
        return -ESHUTDOWN;
    case MESSAGE_SOCKET:
        return give_socket(keeper, message);
    case MESSAGE_REPLY:
    case MESSAGE_ERROR:
        if (message->id & ID_EXPOSE)
            answer_expose(keeper, message);
        else {
            tell_commands(keeper, NULL, message_number(message, FIELD_OMITTED, 0));
            job_resume(job_find(keeper, message->id));
        }
        return 0;
    default:
        return 0;
    }
}

static void record_death(Keeper *keeper) {
    Record record =
        record_new(AUDIT_GATE_EXIT,
                   "The gate has died. The task has no network, and records of its last connections may be missing.");

    journal_write(keeper->journal, &record);
}

/* The task goes on without a network. */
static void on_close(Link *link, int code, void *userdata) {
    Keeper *keeper = userdata;

    keeper->gate = link_free(keeper->gate);
    if (spec_is_standby(&keeper->spec.message))
        keeper_end(keeper, RESULT_FAILED);
    /* It took its last records with it, which is just what a task might want. */
    if (code != -ESHUTDOWN) {
        record_death(keeper);
        witness_overrun(keeper, "its gate died");
        raise_alarm(keeper, "has died");
    }
    answer_expose(keeper, NULL);
    TAILQ_FOREACH_SAFE (job, &keeper->jobs, link)
        job_resume(job);
}

bool gate_sync(Keeper *keeper, uint64_t handle) {
    Draft draft = draft_new(MESSAGE_SYNC, handle);

    return link_send(keeper->gate, &draft) >= 0;
}

int gate_connect(Keeper *keeper) {
    return link_new(keeper->event, stream_new(KEEPER_FD_GATE, GATE_MESSAGE_MAX, false), on_message, on_close, keeper,
                    &keeper->gate);
}

void gate_disconnect(Keeper *keeper) {
    if (keeper->gate)
        (void) shutdown(link_stream(keeper->gate)->fd, SHUT_WR);
}

uint64_t gate_await_end(Keeper *keeper) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + FAREWELL_PATIENCE_USEC, now;
    Message message;
    int r = 0;

    while (keeper->gate && (now = now_usec(CLOCK_MONOTONIC)) < deadline &&
           (r = stream_receive(link_stream(keeper->gate), deadline - now, &message)) >= 0)
        if (message.type == MESSAGE_CLOSE)
            return message_number(&message, FIELD_OMITTED, 0);
    /* It still owed the records of the connections that were open. */
    if (r == -ECONNRESET)
        record_death(keeper);
    return keeper->gate_lost;
}
