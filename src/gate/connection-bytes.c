/* Moves the bytes of a connection: between task and server, or the excuse for a refusal. */

#include "gate/connection.h"

/* Closing with a request unread would reset the connection, and the explanation with it. */
#define LINGER_USEC (10 * USEC_PER_SEC)

/* Moves one chunk, within the budget. Returns whether there was one. */
static bool move(Connection *connection, Peer *from, Peer *to, Limit budget) {
    Inspector *inspector = &connection->inspector;
    Gate *gate = connection->gate;
    const char *data;
    size_t size;

    size_t limit = (size_t) MIN(gate->limits.of[budget] - gate->used[budget],
                                gate->used[LIMIT_OPEN_CONNECTIONS] > CROWD ? CROWDED_CHUNK : PEER_CHUNK_MAX);
    if (limit == 0) {
        if (peer_read(from, 1, &data) == 0)
            return false;
        connection_block_at_limit(connection, budget);
        /* It may be the first byte of a request, which decides the form of the answer. */
        if (from == &connection->task)
            inspector_from_task(inspector, data, 1, &to->out);
        return false;
    }

    if (inspector->check.finished && to->fd >= 0)
        size = peer_splice(from, to, limit);
    else if (from == &connection->task) {
        size = peer_read(from, MIN(limit, HEAD_MAX), &data);
        inspector_from_task(inspector, data, size, &to->out);
    } else {
        size = peer_read(from, limit, &data);
        inspector_from_server(inspector, data, size, &from->out);
        peer_write(to, data, size);
    }
    gate->used[budget] += size;
    return size > 0;
}

static bool wants_from_task(Connection *connection) {
    const Inspector *inspector = &connection->inspector;

    if (!verdict_allows(&inspector->check.verdict) || inspector_is_stalled(inspector) ||
        (connection->may_intercept && !inspector->server_spoke))
        return false;
    return connection->server.fd < 0 ? connection->server.out.size < CROWDED_CHUNK : peer_flush(&connection->server);
}

static void end_if_done(Connection *connection) {
    Peer *task = &connection->task, *server = &connection->server;
    const Inspector *inspector = &connection->inspector;

    /* What is held now waits for an answer that will never come. */
    bool is_stuck = server->ended && (inspector_is_stalled(inspector) || connection->is_blocked);
    bool sent_all = peer_pass_end(task, server) || is_stuck, received_all = peer_pass_end(server, task);

    if ((sent_all && received_all) || (task->broken && (sent_all || inspector_is_stalled(inspector))) ||
        (server->broken && received_all))
        connection->state = STATE_OVER;
}

bool connection_relay(Connection *connection) {
    const Inspector *inspector = &connection->inspector;
    Peer *task = &connection->task, *server = &connection->server;
    State state = connection->state;

    bool moved = wants_from_task(connection) && move(connection, task, server, LIMIT_BYTES_SENT);
    if (connection->state == STATE_RELAYING && peer_flush(task))
        moved |= move(connection, server, task, LIMIT_BYTES_RECEIVED);
    if (connection->state != state)
        return true;
    (void) peer_flush(server);

    if (!verdict_allows(&inspector->check.verdict)) {
        if (!connection->is_blocked)
            connection_report_blocked(connection, &inspector->check.verdict, true);
        /* Requests that came before the bad one get their answers first. */
        if (!http_awaits_responses(&inspector->http) || task->broken)
            connection_start_refusing(connection, NULL);
    }

    if (connection->state == STATE_RELAYING)
        end_if_done(connection);
    else if (connection->state <= STATE_DIALING && task->broken)
        connection->state = STATE_OVER;
    else if (connection->state == STATE_OPENING &&
             (task->ended || (inspector->protocol != PROTOCOL_UNKNOWN && server->out.size > inspector->passed) ||
              server->out.size >= CROWDED_CHUNK))
        connection_start_dialing(connection);
    return moved || connection->state != state;
}

bool connection_refuse(Connection *connection) {
    Inspector *inspector = &connection->inspector;
    AUTO(buffer_done) Buffer discarded = {0};
    Peer *task = &connection->task;
    const char *data;

    if (inspector->protocol == PROTOCOL_UNKNOWN) {
        size_t size = peer_read(task, 4 * KIB, &data);
        inspector_from_task(inspector, data, size, &discarded);
        if (task->ended || inspector->server_spoke)
            connection->state = STATE_OVER;
        return size > 0;
    }

    size_t before = task->out.size;
    inspector_append_excuse(inspector, connection->is_blocked, connection->excuse, &task->out);
    connection_enter(connection, task->out.size > before ? STATE_LINGERING : STATE_OVER, LINGER_USEC);
    return true;
}

bool connection_linger(Connection *connection) {
    const char *data;

    peer_shut(&connection->task);
    size_t size = peer_read(&connection->task, PEER_CHUNK_MAX, &data);
    if (connection->task.ended && connection->task.shut)
        connection->state = STATE_OVER;
    return size > 0;
}
