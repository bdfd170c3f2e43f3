/* One TCP connection of the task, from the decision to the record.
 *
 * The kernel has completed the task's handshake before the gate knows of it. An allowed connection is dialled once its
 * first bytes have passed inspection, so a server sees nothing of one that fails; or after a short wait, for protocols
 * in which the server speaks first. A refused one is kept just long enough to be told why in its own protocol.
 *
 * One to a host with URL rules goes to inspection.h at once. One to a secret's host goes there if it turns out to be
 * TLS or HTTP. */

#include "gate/connection.h"

#include <malloc.h>
#include <stdio.h>
#include <time.h>

#include "base/fd.h"
#include "base/timer.h"
#include "gate/inspection.h"

/* Past that, refused connections are reset without an explanation. */
#define REFUSING_MAX 512
/* A connection that lasts gets a record before its end, too. */
#define LASTING_USEC (10 * USEC_PER_SEC)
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

void connection_enter(Connection *connection, State state, uint64_t timeout) {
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

void connection_start_refusing(Connection *connection, const char *failure) {
    hang_up(connection, false, failure);
    if (!connection->excuse || connection->gate->refusing == REFUSING_MAX) {
        connection->state = STATE_OVER;
        return;
    }
    connection->gate->refusing++;
    connection->is_refusing = true;

    /* A client that was going to speak first has had some of its time already. */
    uint64_t wait = patience(connection->inspector.check.target.port);
    connection_enter(connection, STATE_REFUSING, wait - MIN(wait, now_usec(CLOCK_MONOTONIC) - connection->started));
}

void connection_report_blocked(Connection *connection, const Verdict *verdict, bool may_alarm) {
    Attempt attempt = describe(connection, verdict);
    Gate *gate = connection->gate;

    report_refusal(&gate->reporter, &attempt, may_alarm && egress_is_alarm(&gate->egress, attempt.target));
    free(connection->excuse);
    connection->excuse = strdup(sentence_blocked(&attempt).text);
    connection->is_blocked = true;
}

static void block(Connection *connection, Verdict verdict, bool may_alarm) {
    connection_report_blocked(connection, &verdict, may_alarm);
    connection_start_refusing(connection, NULL);
}

void connection_block_at_limit(Connection *connection, Limit limit) {
    Gate *gate = connection->gate;

    /* Too many at once is a matter of pace, not of where data goes. */
    block(connection, report_limit(&gate->reporter, &gate->limits, limit), limit != LIMIT_OPEN_CONNECTIONS);
}

static void fail(Connection *connection, const char *failure) {
    if (!connection->is_blocked && asprintf(&connection->excuse, "cannot reach %s: %s",
                                            target_format(&connection->inspector.check.target).text, failure) < 0)
        connection->excuse = NULL;
    connection_start_refusing(connection, failure);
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
        connection_enter(connection, STATE_RELAYING, LASTING_USEC);
    connection->dial = dial_free(connection->dial);
    advance(connection);
}

void connection_start_dialing(Connection *connection) {
    Gate *gate = connection->gate;

    connection->state = STATE_DIALING;
    int r = dial_new(gate->event, gate->resolver, &gate->egress, &connection->inspector.check.target, on_dialed,
                     connection, &connection->dial);
    if (r < 0)
        fail(connection, strerror(-r));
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
        busy = connection->state == STATE_LINGERING  ? connection_linger(connection)
               : connection->state == STATE_REFUSING ? connection_refuse(connection)
                                                     : connection_relay(connection);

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
        connection_start_dialing(connection);
    else if (connection->state == STATE_RELAYING)
        record(connection, "open", NULL);
    else if (connection->state != STATE_DIALING) {
        /* On a busy gate, the timer can come before bytes that arrived in time. */
        connection->task.readable = true;
        if (connection->state == STATE_LINGERING || !connection_refuse(connection) ||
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
        journal_count_lost(gate->reporter.journal, LOSS_BUFFER, 1);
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
        connection_block_at_limit(connection, exhausted);
    else {
        connection_count(gate);
        connection->is_open = true;
        connection->may_intercept = inspection == INSPECTION_SECRETS;
        connection_enter(connection, STATE_OPENING, patience(target->port));
    }

    if (peer_open(&connection->task, gate->event, fd, advance, connection) < 0 || connection->state == STATE_OVER)
        connection_free(connection, false);
}

void connection_accept(Gate *gate, int fd, const Address *address, uint16_t port, Origin origin) {
    Target target;
    Verdict verdict = decide(gate, address, port, &target);

    target.origin = origin;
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
