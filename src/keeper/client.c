#include "keeper/client.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "keeper/call.h"
#include "keeper/gate.h"
#include "keeper/history.h"
#include "keeper/request.h"

#define FLUSH_PATIENCE_USEC (5 * USEC_PER_SEC)

static void client_free(Client *client) {
    Job *job;

    TAILQ_FOREACH (job, &client->keeper->jobs, link)
        TAILQ_FOREACH_SAFE (call, &job->calls, link)
            if (call->client == client) {
                client->keeper->unanswered |= call->type == MESSAGE_EXEC && job->handle == 1;
                call_free(call);
            }
    gate_forget_client(client);
    history_forget_client(client);
    TAILQ_REMOVE(&client->keeper->clients, client, entry);
    link_free(client->link);
    free(client);
}

bool client_is_behind(Client *client) {
    return link_stream(client->link)->out.size > STREAM_BACKLOG_MAX / 8;
}

void client_refuse(Client *client, uint64_t id, const Error *error) {
    Draft draft = draft_new_error(id, error);

    /* A request that can get no answer must not be left waiting for one. */
    if (link_send(client->link, &draft) < 0)
        (void) shutdown(link_stream(client->link)->fd, SHUT_RDWR);
}

void client_reply(Client *client, uint64_t id, Draft *draft, const int *fds, unsigned fd_count) {
    Error error;

    int r = link_send_fds(client->link, draft, fds, fd_count);
    if (r < 0) {
        error_format_errno(&error, r, "cannot send the answer");
        client_refuse(client, id, &error);
    }
}

static int on_message(Link *link, const Message *message, void *userdata) {
    Client *client = userdata;
    Error error;

    if (request_dispatch(client, message, &error) < 0)
        client_refuse(client, message->id, &error);
    keeper_update(client->keeper);
    return 0;
}

static void on_close(Link *link, int code, void *userdata) {
    Client *client = userdata;
    Keeper *keeper = client->keeper;

    client_free(client);
    /* The command of a Run was lost on its way. */
    if (TAILQ_EMPTY(&keeper->clients) && message_flag(&keeper->spec.message, FIELD_ONE_SHOT) &&
        keeper->ledger.commands == 0)
        keeper_end(keeper, RESULT_ABANDONED);
    keeper_await_collection(keeper);
}

/* Only root can reach the socket. */
static int on_connection(sd_event_source *source, int listener, uint32_t events, void *userdata) {
    Keeper *keeper = userdata;

    AUTO_FREE Client *client = calloc(1, sizeof(Client));
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (!client || fd < 0 ||
        link_new(keeper->event, stream_new(TAKE_FD(fd), MESSAGE_SIZE_MAX, true), on_message, on_close, client,
                 &client->link) < 0)
        return 0;

    client->keeper = keeper;
    TAILQ_INSERT_TAIL(&keeper->clients, client, entry);
    keeper_await_collection(keeper);

    /* The state may have changed since cordond read the ledger. */
    Draft draft = draft_new(MESSAGE_STATE, 0);
    (void) link_send(TAKE_PTR(client)->link, &draft);
    return 0;
}

int clients_listen(Keeper *keeper) {
    return sd_event_add_io(keeper->event, NULL, KEEPER_FD_LISTENER, EPOLLIN, on_connection, keeper);
}

void clients_broadcast(Keeper *keeper, Draft *draft, bool droppable) {
    Client *client;

    TAILQ_FOREACH (client, &keeper->clients, entry) {
        Draft copy = {0};

        /* A flood of refusals must leave room for answers. The journal has them all. */
        if (droppable && client_is_behind(client))
            continue;
        buffer_append(&copy.buffer, buffer_data(&draft->buffer), draft->buffer.failed ? 0 : draft->buffer.size);
        (void) link_send(client->link, &copy);
    }
    draft_done(draft);
}

void clients_close(Keeper *keeper) {
    TAILQ_FOREACH_SAFE (client, &keeper->clients, entry) {
        (void) stream_flush_wait(link_stream(client->link), FLUSH_PATIENCE_USEC);
        client_free(client);
    }
}
