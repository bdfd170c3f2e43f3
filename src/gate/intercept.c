/* The sockets of an inspected connection. The Session decides everything; this dials for it, moves its bytes within
 * the task's budgets, and records each connection to the server. */

#include <malloc.h>
#include <time.h>

#include "base/fd.h"
#include "base/timer.h"
#include "gate/dial.h"
#include "gate/peer.h"
#include "gate/warden.h"

#define CHUNK (64 * KIB)
/* For the task's first byte of HTTP: a client that waits for a greeting would wait for ever. */
#define SILENCE_USEC (20 * USEC_PER_SEC)
/* Closing with a request unread would reset the connection, and the response with it. */
#define LINGER_USEC (10 * USEC_PER_SEC)
/* For the server's TLS handshake. A connection that lasts so long also gets a record before its end. */
#define GREETING_USEC (30 * USEC_PER_SEC)

struct Intercept {
    TAILQ_ENTRY(Intercept) link;
    Gate *gate;
    Session *session;
    Verdict verdict; /* on the target */
    Address address;
    Peer task;
    sd_event_source *timer;
    bool has_dialed;
    unsigned outlet_count;
};

/* The socket of an Upstream. */
typedef struct Outlet {
    Intercept *intercept;
    Upstream *upstream;
    Dial *dial;
    Peer server;
    Address address;
    sd_event_source *timer;
    uint64_t started, received;
    bool was_ready;
} Outlet;

static void advance(void *userdata);

static void record(const Outlet *outlet, const char *result, const char *failure) {
    const Intercept *intercept = outlet->intercept;
    Attempt attempt = {.protocol = session_is_tls(intercept->session) ? "tls" : "http",
                       .target = &intercept->session->target,
                       .address = outlet->address,
                       .verdict = &intercept->verdict};

    report_connection(&intercept->gate->reporter, &attempt,
                      &(Traffic){result, failure, outlet->server.written, outlet->received,
                                 now_usec(CLOCK_MONOTONIC) - outlet->started});
}

static void outlet_free(Outlet *outlet) {
    const Channel *channel = &outlet->upstream->channel;
    Intercept *intercept = outlet->intercept;

    if (outlet->server.fd >= 0 && !outlet->was_ready && channel->failure[0])
        record(outlet, "unreachable", channel->failure);
    else if (outlet->server.fd >= 0)
        record(outlet, outlet->server.broken ? "reset" : "closed", NULL);

    intercept->gate->used[LIMIT_OPEN_CONNECTIONS] -= --intercept->outlet_count > 0;
    outlet->upstream->userdata = NULL;
    dial_free(outlet->dial);
    peer_close(&outlet->server);
    sd_event_source_disable_unref(outlet->timer);
    free(outlet);
}

static int on_outlet_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Outlet *outlet = userdata;

    if (outlet->upstream->state == UPSTREAM_GREETING)
        upstream_fail(outlet->upstream, "its TLS handshake timed out");
    else
        record(outlet, "open", NULL);
    advance(outlet->intercept);
    return 0;
}

static void on_dialed(const DialResult *result, void *userdata) {
    Outlet *outlet = userdata;
    Intercept *intercept = outlet->intercept;
    sd_event *event = intercept->gate->event;
    int r;

    intercept->address = outlet->address = result->address;
    if (!verdict_allows(&result->verdict))
        upstream_refuse(outlet->upstream, &result->verdict);
    else if (result->fd < 0) {
        record(outlet, "unreachable", result->failure);
        upstream_fail(outlet->upstream, result->failure);
    } else if ((r = peer_open(&outlet->server, event, result->fd, advance, intercept)) < 0 ||
               (r = timer_set(event, &outlet->timer, GREETING_USEC, on_outlet_timer, outlet)) < 0)
        upstream_fail(outlet->upstream, strerror(-r));
    else
        upstream_connected(outlet->upstream);
    outlet->dial = dial_free(outlet->dial);
    advance(intercept);
}

static uint64_t budget(const Gate *gate, Limit limit) {
    return gate->limits.of[limit] - MIN(gate->limits.of[limit], gate->used[limit]);
}

static bool refuse_at_limit(Gate *gate, Upstream *upstream, Limit limit) {
    if (budget(gate, limit) > 0)
        return false;
    Verdict verdict = report_limit(&gate->reporter, &gate->limits, limit);
    upstream_refuse(upstream, &verdict);
    return true;
}

/* The task's own connection has paid for the first to the server, and for one at a time. */
static void outlet_start(Intercept *intercept, Upstream *upstream) {
    Gate *gate = intercept->gate;

    if (refuse_at_limit(gate, upstream, LIMIT_BYTES_SENT) || refuse_at_limit(gate, upstream, LIMIT_BYTES_RECEIVED) ||
        (intercept->has_dialed && refuse_at_limit(gate, upstream, LIMIT_CONNECTIONS)) ||
        (intercept->outlet_count > 0 && refuse_at_limit(gate, upstream, LIMIT_OPEN_CONNECTIONS)))
        return;

    Outlet *outlet = upstream->userdata = malloc(sizeof(Outlet));
    if (!outlet) {
        upstream_fail(upstream, strerror(ENOMEM));
        return;
    }
    *outlet = (Outlet){intercept, upstream, .server.fd = -1, .started = now_usec(CLOCK_MONOTONIC)};
    gate->used[LIMIT_CONNECTIONS] += intercept->has_dialed;
    gate->used[LIMIT_OPEN_CONNECTIONS] += intercept->outlet_count++ > 0;
    intercept->has_dialed = true;

    int r = dial_new(gate->event, gate->resolver, &gate->egress, &intercept->session->target, on_dialed, outlet,
                     &outlet->dial);
    if (r < 0)
        upstream_fail(upstream, strerror(-r));
}

static size_t receive(Peer *peer, Channel *channel, uint64_t limit) {
    const char *data;

    if (!channel_wants_wire(channel))
        return 0;
    size_t size = peer_read(peer, (size_t) MIN(limit, CHUNK), &data);
    buffer_append(&channel->wire_in, data, size);
    channel->wire_ended = peer->ended;
    channel->wire_broken = peer->ended && peer->broken;
    return size;
}

static size_t transmit(Peer *peer, Channel *channel, uint64_t limit) {
    size_t size = peer_flush(peer) || peer->shut ? (size_t) MIN(limit, channel->wire_out.size) : 0;

    peer_write(peer, buffer_data(&channel->wire_out), size);
    buffer_consume(&channel->wire_out, size);
    if (channel->shut && !channel->cut && channel->wire_out.size == 0)
        peer_shut(peer);
    return size;
}

static bool outlet_receive(Outlet *outlet) {
    Gate *gate = outlet->intercept->gate;
    Upstream *upstream = outlet->upstream;
    const char *data;

    if (outlet->server.fd < 0 || upstream->state == UPSTREAM_OVER)
        return false;
    uint64_t limit = budget(gate, LIMIT_BYTES_RECEIVED);
    if (limit == 0) {
        if (peer_read(&outlet->server, 1, &data) > 0)
            return refuse_at_limit(gate, upstream, LIMIT_BYTES_RECEIVED);
        upstream->channel.wire_ended = outlet->server.ended;
        upstream->channel.wire_broken = outlet->server.broken;
        return false;
    }

    size_t size = receive(&outlet->server, &upstream->channel, limit);
    gate->used[LIMIT_BYTES_RECEIVED] += size;
    outlet->received += size;
    return size > 0;
}

/* Acts on what the Session has made of an Upstream. */
static bool tend(Intercept *intercept, Upstream *upstream) {
    Outlet *outlet = upstream->userdata;
    Gate *gate = intercept->gate;
    size_t size = 0;

    if (outlet && outlet->server.fd >= 0) {
        outlet->was_ready |= upstream->state == UPSTREAM_READY;
        size = transmit(&outlet->server, &upstream->channel, budget(gate, LIMIT_BYTES_SENT));
        gate->used[LIMIT_BYTES_SENT] += size;
    }

    if (upstream->state == UPSTREAM_OVER) {
        if (outlet)
            outlet_free(outlet);
        upstream_free(upstream);
    } else if (!outlet)
        outlet_start(intercept, upstream);
    else if (upstream->channel.wire_out.size == 0 || !refuse_at_limit(gate, upstream, LIMIT_BYTES_SENT))
        return size > 0;
    return true;
}

static void intercept_free(Intercept *intercept) {
    Gate *gate = intercept->gate;

    session_close(intercept->session, false);
    TAILQ_FOREACH_SAFE (upstream, &intercept->session->upstreams, link)
        (void) tend(intercept, upstream);
    session_free(intercept->session);

    gate->used[LIMIT_OPEN_CONNECTIONS]--;
    (intercept->task.shut && !intercept->task.broken ? peer_close : peer_reset)(&intercept->task);
    sd_event_source_disable_unref(intercept->timer);
    TAILQ_REMOVE(&gate->warden->intercepts, intercept, link);
    free(intercept);
    if (gate->used[LIMIT_OPEN_CONNECTIONS] == 0 && gate->was_crowded) {
        malloc_trim(0);
        gate->was_crowded = false;
    }
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Intercept *intercept = userdata;

    if (intercept->session->has_spoken && !intercept->task.shut)
        return 0;
    if (!intercept->task.shut) {
        Verdict verdict = verdict_new(REASON_PROTOCOL, "the host is inspected, so only HTTP passes, and none came");
        session_report_refusal(intercept->session, &verdict);
    }
    intercept_free(intercept);
    return 0;
}

static bool step(Intercept *intercept) {
    Session *session = intercept->session;
    Peer *task = &intercept->task;
    const char *data;

    if (task->shut) {
        bool busy = peer_read(task, CHUNK, &data) > 0;
        (void) timer_set(intercept->gate->event, &intercept->timer, LINGER_USEC, on_timer, intercept);
        return busy;
    }

    bool busy = receive(task, &session->task, CHUNK) > 0;
    TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link)
        busy |= upstream->userdata && outlet_receive(upstream->userdata);

    busy |= session_advance(session);

    TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link)
        busy |= tend(intercept, upstream);
    return transmit(task, &session->task, UNLIMITED) > 0 || task->shut || busy;
}

/* May free the Intercept. */
static void advance(void *userdata) {
    Intercept *intercept = userdata;
    const Channel *channel = &intercept->session->task;
    Peer *task = &intercept->task;
    bool busy = true;

    for (unsigned round = 0; busy && round < PEER_ROUNDS && !task->broken; round++)
        busy = step(intercept);

    if (task->broken || (task->shut && task->ended) || (channel->cut && channel->wire_out.size + task->out.size == 0))
        intercept_free(intercept);
    else if (busy) {
        peer_again(task);
        TAILQ_FOREACH_SAFE (upstream, &intercept->session->upstreams, link)
            if (upstream->userdata)
                peer_again(&((Outlet *) upstream->userdata)->server);
    }
}

void inspection_intercept(Gate *gate, int fd, const Target *target, const Verdict *verdict) {
    Intercept *intercept = malloc(sizeof(Intercept));
    Session *session = intercept ? session_new(&gate->warden->proxy, target, intercept) : NULL;

    if (!session) {
        journal_count_lost(gate->reporter.journal, LOSS_BUFFER, 1);
        free(intercept);
        fd_close(fd);
        return;
    }
    *intercept = (Intercept){.gate = gate, .session = session, .verdict = *verdict, .address = target->address};
    TAILQ_INSERT_TAIL(&gate->warden->intercepts, intercept, link);
    connection_count(gate);

    if (peer_open(&intercept->task, gate->event, fd, advance, intercept) < 0 ||
        timer_set(gate->event, &intercept->timer, SILENCE_USEC, on_timer, intercept) < 0)
        intercept_free(intercept);
}

void intercept_advance(Session *session) {
    Intercept *intercept = session->userdata;

    intercept->task.readable = true;
    advance(intercept);
}

Address intercept_address(const Session *session) {
    return ((const Intercept *) session->userdata)->address;
}

void intercepts_catch_up(Warden *warden) {
    TAILQ_FOREACH_SAFE (intercept, &warden->intercepts, link)
        intercept_advance(intercept->session);
}

void intercepts_close(Warden *warden) {
    TAILQ_FOREACH_SAFE (intercept, &warden->intercepts, link)
        intercept_free(intercept);
}
