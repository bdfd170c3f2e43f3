/* One TCP connection of the task, from the decision to the record.
 *
 * The kernel has completed the task's handshake before the gate knows of it. An allowed connection is dialled once its
 * first bytes have passed inspection, so a server sees nothing of one that fails; or after a short wait, for protocols
 * in which the server speaks first. A refused one is kept just long enough to be told why in its own protocol.
 *
 * One to a host with URL rules goes to inspection.h at once. One to a secret's host goes there if it turns out to be
 * TLS or HTTP. */

#include <malloc.h>
#include <stdio.h>
#include <time.h>

#include "base/fd.h"
#include "base/timer.h"
#include "gate/dial.h"
#include "gate/inspection.h"
#include "gate/inspector.h"
#include "gate/peer.h"

/* Past that, refused connections are reset without an explanation. */
#define REFUSING_MAX 512
/* Closing with a request unread would reset the connection, and the explanation with it. */
#define LINGER_USEC (10 * USEC_PER_SEC)
/* A connection that lasts gets a record before its end, too. */
#define LASTING_USEC (10 * USEC_PER_SEC)
/* With more connections than this, each moves less at a time, which bounds the memory that slow readers hold. */
#define CROWD 64
#define CROWDED_CHUNK (32 * KIB)

typedef enum State {
    STATE_OPENING,
    STATE_DIALING,
    STATE_RELAYING,
    STATE_REFUSING, /* until the protocol shows */
    STATE_LINGERING,
    STATE_OVER,
} State;

struct Connection {
    TAILQ_ENTRY(Connection) link;
    Gate *gate;
    State state;
    Peer task, server;
    Inspector inspector;
    Dial *dial;
    sd_event_source *timer;

    Verdict verdict; /* on the target */
    Address address;
    uint64_t started;
    bool is_open;    /* it counts against OpenConnectionsMax= */
    bool is_blocked; /* and that has been reported */
    bool is_refusing;
    bool may_intercept; /* nothing has been taken from either side yet */
    char *excuse;
};

static void advance(void *userdata);
static int on_timer(sd_event_source *source, uint64_t now, void *userdata);

/* How long to wait for the task to speak first. */
static uint64_t patience(uint16_t port) {
    switch (port) {
    case 21:   /* FTP */
    case 25:   /* SMTP */
    case 110:  /* POP3 */
    case 143:  /* IMAP */
    case 587:  /* SMTP */
    case 3306: /* MySQL */
        return 0;
    case 80:
    case 443:
    case 8080:
    case 8443:
        return 2 * USEC_PER_SEC;
    default:
        return 250 * USEC_PER_MSEC;
    }
}

static void enter(Connection *connection, State state, uint64_t timeout) {
    int r = timer_set(connection->gate->event, &connection->timer, timeout, on_timer, connection);

    connection->state = r < 0 ? STATE_OVER : state;
}

static Attempt describe(const Connection *connection, const Verdict *verdict) {
    return (Attempt){.protocol = inspector_protocol_name(&connection->inspector),
                     .has_ech = connection->inspector.tls.has_ech,
                     .target = &connection->inspector.check.target,
                     .address = connection->address,
                     .verdict = verdict};
}

static void record(Connection *connection, const char *result, const char *failure) {
    Attempt attempt = describe(connection, &connection->verdict);

    report_connection(&connection->gate->reporter, &attempt,
                      &(Traffic){result, failure, connection->server.written, connection->task.written,
                                 now_usec(CLOCK_MONOTONIC) - connection->started});
}

/* Ends the outer half, and records what came of it. */
static void hang_up(Connection *connection, bool is_orderly, const char *failure) {
    if (connection->server.fd >= 0)
        record(connection, is_orderly ? "closed" : "reset", NULL);
    else if (connection->is_open && (failure || !connection->is_blocked))
        record(connection, "unreachable", failure ?: "the task gave up first");

    connection->gate->used[LIMIT_OPEN_CONNECTIONS] -= connection->is_open;
    connection->is_open = false;
    connection->dial = dial_free(connection->dial);
    (is_orderly ? peer_close : peer_reset)(&connection->server);
}

static void connection_free(Connection *connection, bool is_orderly) {
    Gate *gate = connection->gate;

    hang_up(connection, is_orderly, NULL);
    (is_orderly ? peer_close : peer_reset)(&connection->task);
    gate->refusing -= connection->is_refusing;
    TAILQ_REMOVE(&gate->connections, connection, link);
    sd_event_source_disable_unref(connection->timer);
    inspector_done(&connection->inspector);
    free(connection->excuse);
    free(connection);

    if (TAILQ_EMPTY(&gate->connections) && gate->was_crowded) {
        malloc_trim(0);
        gate->was_crowded = false;
    }
}

static void start_refusing(Connection *connection, const char *failure) {
    hang_up(connection, false, failure);
    if (!connection->excuse || connection->gate->refusing == REFUSING_MAX) {
        connection->state = STATE_OVER;
        return;
    }
    connection->gate->refusing++;
    connection->is_refusing = true;

    /* A client that was going to speak first has had some of its time already. */
    uint64_t wait = patience(connection->inspector.check.target.port);
    enter(connection, STATE_REFUSING, wait - MIN(wait, now_usec(CLOCK_MONOTONIC) - connection->started));
}

static void report_blocked(Connection *connection, const Verdict *verdict, bool may_alarm) {
    Attempt attempt = describe(connection, verdict);
    Gate *gate = connection->gate;

    report_refusal(&gate->reporter, &attempt, may_alarm && egress_is_alarm(&gate->egress, attempt.target));
    free(connection->excuse);
    connection->excuse = strdup(sentence_blocked(&attempt).text);
    connection->is_blocked = true;
}

static void block(Connection *connection, Verdict verdict, bool may_alarm) {
    report_blocked(connection, &verdict, may_alarm);
    start_refusing(connection, NULL);
}

static void block_at_limit(Connection *connection, Limit limit) {
    Gate *gate = connection->gate;

    /* Too many at once is a matter of pace, not of where data goes. */
    block(connection, report_limit(&gate->reporter, &gate->limits, limit), limit != LIMIT_OPEN_CONNECTIONS);
}

static void fail(Connection *connection, const char *failure) {
    if (!connection->is_blocked && asprintf(&connection->excuse, "cannot reach %s: %s",
                                            target_format(&connection->inspector.check.target).text, failure) < 0)
        connection->excuse = NULL;
    start_refusing(connection, failure);
}

static void on_dialed(const DialResult *result, void *userdata) {
    Connection *connection = userdata;
    int r;

    if (result->fd >= 0 && connection->gate->used[LIMIT_OPEN_CONNECTIONS] > CROWD) {
        socket_shrink(result->fd);
        socket_shrink(connection->task.fd);
    }
    connection->address = result->address.family ? result->address : connection->address;
    if (!verdict_allows(&result->verdict))
        block(connection, result->verdict, true);
    else if (result->fd < 0)
        fail(connection, result->failure);
    else if ((r = peer_open(&connection->server, connection->gate->event, result->fd, advance, connection)) < 0)
        fail(connection, strerror(-r));
    else
        enter(connection, STATE_RELAYING, LASTING_USEC);
    connection->dial = dial_free(connection->dial);
    advance(connection);
}

static void start_dialing(Connection *connection) {
    Gate *gate = connection->gate;

    connection->state = STATE_DIALING;
    int r = dial_new(gate->event, gate->resolver, &gate->egress, &connection->inspector.check.target, on_dialed,
                     connection, &connection->dial);
    if (r < 0)
        fail(connection, strerror(-r));
}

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
        block_at_limit(connection, budget);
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

/* Returns whether there may be more to do. */
static bool relay(Connection *connection) {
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
            report_blocked(connection, &inspector->check.verdict, true);
        /* Requests that came before the bad one get their answers first. */
        if (!http_awaits_responses(&inspector->http) || task->broken)
            start_refusing(connection, NULL);
    }

    if (connection->state == STATE_RELAYING)
        end_if_done(connection);
    else if (connection->state <= STATE_DIALING && task->broken)
        connection->state = STATE_OVER;
    else if (connection->state == STATE_OPENING &&
             (task->ended || (inspector->protocol != PROTOCOL_UNKNOWN && server->out.size > inspector->passed) ||
              server->out.size >= CROWDED_CHUNK))
        start_dialing(connection);
    return moved || connection->state != state;
}

static bool refuse(Connection *connection) {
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
    enter(connection, task->out.size > before ? STATE_LINGERING : STATE_OVER, LINGER_USEC);
    return true;
}

static bool linger(Connection *connection) {
    const char *data;

    peer_shut(&connection->task);
    size_t size = peer_read(&connection->task, PEER_CHUNK_MAX, &data);
    if (connection->task.ended && connection->task.shut)
        connection->state = STATE_OVER;
    return size > 0;
}

/* Leaves the task's first bytes in the socket, for whoever is to read them. */
static bool should_intercept(Connection *connection) {
    AUTO(inspector_done) Inspector scout;
    AUTO(buffer_done) Buffer discarded = {0};
    const char *data;

    inspector_init(&scout, &connection->gate->egress, &connection->inspector.check.target);
    size_t size = peer_peek(&connection->task, HEAD_MAX, &data);
    inspector_from_task(&scout, data, size, &discarded);
    if (scout.protocol == PROTOCOL_TLS || scout.protocol == PROTOCOL_HTTP)
        return true;

    /* The start of a line may yet become a request, but is waited on no longer than silence is. */
    if (scout.protocol == PROTOCOL_OTHER || (size > 0 && connection->state != STATE_OPENING)) {
        connection->may_intercept = false;
        connection->task.readable = true;
    }
    return false;
}

static void hand_over(Connection *connection) {
    Target target = connection->inspector.check.target;
    Verdict verdict = connection->verdict;
    Gate *gate = connection->gate;
    int fd = TAKE_FD(connection->task.fd);

    gate->used[LIMIT_CONNECTIONS]--;
    gate->used[LIMIT_OPEN_CONNECTIONS]--;
    connection->is_open = false;
    connection_free(connection, true);
    inspection_intercept(gate, fd, &target, &verdict);
}

/* May free the Connection. */
static void advance(void *userdata) {
    Connection *connection = userdata;
    bool busy = true;

    connection->may_intercept &= !connection->inspector.server_spoke && connection->state <= STATE_RELAYING;
    if (connection->may_intercept && should_intercept(connection)) {
        hand_over(connection);
        return;
    }

    for (unsigned round = 0; busy && round < PEER_ROUNDS && connection->state != STATE_OVER; round++)
        busy = connection->state == STATE_LINGERING  ? linger(connection)
               : connection->state == STATE_REFUSING ? refuse(connection)
                                                     : relay(connection);

    if (connection->state == STATE_OVER)
        connection_free(connection, connection->task.shut && !connection->task.broken && !connection->server.broken);
    else if (busy) {
        peer_again(&connection->task);
        peer_again(&connection->server);
    }
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Connection *connection = userdata;

    if (connection->state == STATE_OPENING)
        start_dialing(connection);
    else if (connection->state == STATE_RELAYING)
        record(connection, "open", NULL);
    else if (connection->state != STATE_DIALING) {
        /* On a busy gate, the timer can come before bytes that arrived in time. */
        connection->task.readable = true;
        if (connection->state == STATE_LINGERING || !refuse(connection) ||
            connection->inspector.protocol == PROTOCOL_UNKNOWN)
            connection->state = STATE_OVER;
    }
    advance(connection);
    return 0;
}

static Limit find_exhausted(const Gate *gate) {
    static const Limit limits[] = {LIMIT_BYTES_SENT, LIMIT_BYTES_RECEIVED, LIMIT_CONNECTIONS, LIMIT_OPEN_CONNECTIONS};

    for (const Limit *limit = limits; limit < limits + ELEMENTSOF(limits); limit++)
        if (gate->used[*limit] >= gate->limits.of[*limit])
            return *limit;
    return LIMIT_COUNT;
}

static Verdict decide(Gate *gate, const Address *address, uint16_t port, Target *ret) {
    Verdict verdict = gate_target(gate, address, port, ret);

    if (verdict_allows(&verdict))
        verdict = egress_decide(&gate->egress, ret);
    if (verdict_refuses(&verdict) || !ret->address.family)
        return verdict;

    Verdict guard = egress_decide_address(&gate->egress, address, port, address_is_own(address));
    return verdict_allows(&guard) ? verdict : guard;
}

void connection_count(Gate *gate) {
    gate->used[LIMIT_CONNECTIONS]++;
    gate->used[LIMIT_OPEN_CONNECTIONS]++;
    gate->was_crowded |= gate->used[LIMIT_OPEN_CONNECTIONS] > CROWD;
}

void connection_start(Gate *gate, int fd, const Target *target, const Verdict *verdict) {
    Inspection inspection = egress_inspection(&gate->egress, target);
    Limit exhausted = find_exhausted(gate);

    if (verdict_allows(verdict) && exhausted == LIMIT_COUNT && inspection == INSPECTION_RULES) {
        inspection_intercept(gate, fd, target, verdict);
        return;
    }

    Connection *connection = calloc(1, sizeof(Connection));
    if (!connection) {
        journal_count_lost(gate->reporter.journal, 1);
        fd_close(fd);
        return;
    }
    TAILQ_INSERT_TAIL(&gate->connections, connection, link);
    connection->gate = gate;
    connection->server.fd = -1;
    connection->started = now_usec(CLOCK_MONOTONIC);
    connection->verdict = *verdict;
    connection->address = target->address;
    inspector_init(&connection->inspector, &gate->egress, target);

    if (!verdict_allows(&connection->verdict))
        block(connection, connection->verdict, verdict->reason != REASON_NOT_APPROVED);
    else if (exhausted != LIMIT_COUNT)
        block_at_limit(connection, exhausted);
    else {
        connection_count(gate);
        connection->is_open = true;
        connection->may_intercept = inspection == INSPECTION_SECRETS;
        enter(connection, STATE_OPENING, patience(target->port));
    }

    if (peer_open(&connection->task, gate->event, fd, advance, connection) < 0 || connection->state == STATE_OVER)
        connection_free(connection, false);
}

void connection_accept(Gate *gate, int fd, const Address *address, uint16_t port) {
    Target target;
    Verdict verdict = decide(gate, address, port, &target);

    (verdict_asks(&verdict) ? inspection_hold : connection_start)(gate, fd, &target, &verdict);
}

void connections_catch_up(Gate *gate) {
    TAILQ_FOREACH_SAFE (connection, &gate->connections, link) {
        connection->task.readable = true;
        advance(connection);
    }
}

bool connections_have_unsent(const Gate *gate) {
    const Connection *connection;

    TAILQ_FOREACH (connection, &gate->connections, link)
        if (connection->state <= STATE_RELAYING && !connection->task.broken && !connection->server.shut)
            return true;
    return false;
}

void connections_close(Gate *gate) {
    TAILQ_FOREACH_SAFE (connection, &gate->connections, link)
        connection_free(connection, connection->task.ended && !connection->task.broken);
}
