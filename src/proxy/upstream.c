#include "proxy/upstream.h"

static void unbind(Exchange *exchange) {
    exchange->upstream->exchange_count--;
    exchange->upstream = NULL;
}

void upstream_close(Upstream *upstream) {
    upstream->state = UPSTREAM_OVER;
    upstream->channel.closing = true;
    (void) channel_write(&upstream->channel);
}

void upstream_free(Upstream *upstream) {
    TAILQ_REMOVE(&upstream->session->upstreams, upstream, link);
    nghttp2_session_del(upstream->http2);
    channel_done(&upstream->channel);
    free(upstream);
}

void upstream_detach(Exchange *exchange) {
    Upstream *upstream = exchange->upstream;

    if (!upstream)
        return;
    unbind(exchange);
    if (upstream->state != UPSTREAM_READY || exchange->state != EXCHANGE_SENT)
        return;
    upstream->was_used = true;
    if (upstream->http2)
        http2_server_cancel(upstream, exchange);
    else if (upstream->closes || !upstream->writer.is_done || !exchange->answer.ended)
        upstream_close(upstream);
}

/* A server may close an idle connection just as a request sets out on it. */
static bool may_retry(const Upstream *upstream, const Exchange *exchange) {
    if (!upstream->was_used || exchange->was_retried || exchange->was_held)
        return false;
    return exchange->state == EXCHANGE_QUEUED ||
           (!exchange->has_body && (streq(exchange->method, "GET") || streq(exchange->method, "HEAD")));
}

void upstream_fail(Upstream *upstream, const char *failure) {
    upstream_close(upstream);
    UPSTREAM_EXCHANGES_FOREACH (exchange, upstream) {
        unbind(exchange);
        if (exchange->answer.has_head)
            exchange->answer.broken = !exchange->answer.ended;
        else if (may_retry(upstream, exchange)) {
            flow_done(&exchange->answer);
            exchange->server_stream = (Http2Stream){0};
            exchange->was_retried = true;
            exchange->state = EXCHANGE_QUEUED;
        } else
            exchange_fail(exchange, "%s", failure);
    }
}

void upstream_refuse(Upstream *upstream, const Verdict *verdict) {
    upstream_close(upstream);
    if (upstream->exchange_count == 0)
        session_report_refusal(upstream->session, verdict);
    UPSTREAM_EXCHANGES_FOREACH (exchange, upstream)
        exchange_refuse(exchange, verdict);
}

void upstream_connected(Upstream *upstream) {
    Session *session = upstream->session;

    if (upstream->state != UPSTREAM_DIALING)
        return;
    upstream->state = UPSTREAM_GREETING;
    if (session_is_tls(session) &&
        channel_start_tls(&upstream->channel,
                          proxy_connect_tls(session->proxy, &session->target, session->version == VERSION_HTTP2)) < 0)
        upstream_fail(upstream, "TLS cannot be set up");
}

static bool can_take_more(const Upstream *upstream) {
    const Session *session = upstream->session;

    if (upstream->state == UPSTREAM_OVER || upstream->is_private)
        return false;
    if (upstream->http2)
        return nghttp2_session_check_request_allowed(upstream->http2);
    return upstream->exchange_count == 0 ||
           (upstream->state != UPSTREAM_READY && session->version == VERSION_HTTP2 && !session->server_lacks_http2);
}

/* What was approved is sent once and never again, so it does not chance a connection that may have gone stale. */
bool upstream_assign(Exchange *exchange) {
    Session *session = exchange->session;
    Upstream *upstream;
    size_t count = 0;

    TAILQ_FOREACH (upstream, &session->upstreams, link) {
        if (!exchange->was_held && can_take_more(upstream))
            break;
        count += upstream->state != UPSTREAM_OVER;
    }
    if (!upstream && count >= UPSTREAMS_MAX && !exchange->was_held)
        return false;

    if (!upstream) {
        upstream = malloc(sizeof(Upstream));
        if (!upstream) {
            exchange_fail(exchange, "the gate is out of memory");
            return true;
        }
        *upstream = (Upstream){.session = session, .is_private = exchange->was_held};
        TAILQ_INSERT_TAIL(&session->upstreams, upstream, link);
    }
    exchange->upstream = upstream;
    upstream->exchange_count++;
    return true;
}

static bool greet(Upstream *upstream) {
    const Channel *channel = &upstream->channel;
    Session *session = upstream->session;

    if (!channel_is_open(channel) || channel->failure[0]) {
        if (channel->ended)
            upstream_fail(upstream, channel->failure[0] ? channel->failure : "it closed the connection");
        return channel->ended;
    }

    upstream->state = UPSTREAM_READY;
    if (session->version == VERSION_HTTP2 && (!channel->tls || tls_speaks_http2(channel->tls))) {
        if (http2_server_start(upstream) < 0)
            upstream_fail(upstream, "the gate is out of memory");
        return true;
    }

    /* The others waited here in the hope of sharing it. */
    session->server_lacks_http2 = true;
    size_t seen = 0;
    UPSTREAM_EXCHANGES_FOREACH (exchange, upstream)
        if (seen++ > 0)
            unbind(exchange);
    return true;
}

bool upstream_advance(Upstream *upstream) {
    if (upstream->state == UPSTREAM_OVER)
        return false;
    if (upstream->exchange_count == 0 && (upstream->is_private || upstream->state != UPSTREAM_READY)) {
        upstream_close(upstream);
        return true;
    }
    if (upstream->state == UPSTREAM_DIALING)
        return false;

    bool busy = channel_read(&upstream->channel);
    busy |= upstream->state == UPSTREAM_GREETING ? greet(upstream)
            : upstream->http2                    ? http2_server_advance(upstream)
                                                 : http1_server_advance(upstream);
    busy |= channel_write(&upstream->channel);
    if (upstream->channel.cut && upstream->state != UPSTREAM_OVER) {
        upstream_fail(upstream,
                      upstream->channel.failure[0] ? upstream->channel.failure : "the request cannot be sent");
        return true;
    }
    return busy;
}
