#include "proxy/session.h"

#include "proxy/upstream.h"

#define TLS_HANDSHAKE_RECORD 0x16

Session *session_new(Proxy *proxy, const Target *target, void *userdata) {
    Session *session = malloc(sizeof(Session));

    if (!session)
        return NULL;
    *session = (Session){proxy, *target, userdata};
    TAILQ_INIT(&session->exchanges);
    TAILQ_INIT(&session->upstreams);
    return session;
}

void session_close(Session *session, bool is_orderly) {
    TAILQ_FOREACH_SAFE (exchange, &session->exchanges, link)
        exchange_free(exchange);
    TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link)
        upstream_close(upstream);
    session->task.closing = true;
    session->task.cut |= !is_orderly;
}

Session *session_free(Session *session) {
    if (!session)
        return NULL;
    session_close(session, false);
    TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link)
        upstream_free(upstream);
    nghttp2_session_del(session->http2);
    channel_done(&session->task);
    free(session);
    return NULL;
}

/* Stricter than for a connection that is only relayed: the rules and the secrets are those of the target, so not even
 * an address may stand in for a name. */
Verdict session_check_host(const Session *session, const char *host, size_t size, const char *where) {
    const Target *target = &session->target;
    Target presented;

    if (!target_parse(&presented, host, size, target->port))
        return verdict_new(REASON_SERVER_NAME, "the %s is not a host name", where);
    if (presented.port == target->port && streq(presented.host, target->host))
        return (Verdict){.reason = REASON_ALLOWED};
    return verdict_new(REASON_SERVER_NAME, "the %s is %s, not the host that was connected to", where,
                       presented.port == target->port ? presented.host : target_format(&presented).text);
}

void session_report_refusal(Session *session, const Verdict *verdict) {
    if (!session->is_refused)
        session->proxy->hooks->refused(session, NULL, verdict);
    session->is_refused = true;
}

static bool start_tls(Session *session) {
    Channel *task = &session->task;

    if (task->tls || task->in.size > 0 || buffer_data(&task->wire_in)[0] != TLS_HANDSHAKE_RECORD)
        return false;
    if (channel_start_tls(task, proxy_accept_tls(session->proxy, session)) < 0)
        session_close(session, false);
    return true;
}

/* In the clear, a client that knows its server starts HTTP/2 without asking. */
static bool choose_version(Session *session) {
    Channel *task = &session->task;
    size_t size = MIN(task->in.size, NGHTTP2_CLIENT_MAGIC_LEN);
    bool may_be_http2 =
        task->tls ? tls_speaks_http2(task->tls) : !memcmp(buffer_data(&task->in), NGHTTP2_CLIENT_MAGIC, size);

    if (!channel_is_open(task) || (!task->tls && may_be_http2 && size < NGHTTP2_CLIENT_MAGIC_LEN)) {
        if (!task->ended)
            return false;
        /* Most likely the task does not trust the gate's authority, which its user will want to know. */
        if (startswith(task->failure, "TLS")) {
            Verdict verdict = verdict_new(REASON_PROTOCOL, "the host is inspected, and the task's %s", task->failure);
            session_report_refusal(session, &verdict);
        }
        session_close(session, true);
        return true;
    }

    session->version = may_be_http2 ? VERSION_HTTP2 : VERSION_HTTP1;
    if (may_be_http2 && http2_task_start(session) < 0)
        session_close(session, false);
    return true;
}

static bool serve_task(Session *session) {
    bool busy = session->version == VERSION_UNKNOWN && start_tls(session);

    busy |= channel_read(&session->task);
    session->has_spoken |= session->task.in.size > 0;
    if (session->task.closing)
        return busy;
    if (session->task.cut) {
        session_close(session, false);
        return true;
    }
    if (session->version == VERSION_UNKNOWN)
        return choose_version(session) || busy;
    return (session->version == VERSION_HTTP1 ? http1_task_advance(session) : http2_task_advance(session)) || busy;
}

bool session_advance(Session *session) {
    bool any = false;

    for (bool busy = true; busy; any |= busy) {
        busy = false;
        /* Servers first, so that no request is given to a connection whose end has already come. */
        TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link)
            busy |= upstream_advance(upstream);
        busy |= serve_task(session);
        TAILQ_FOREACH_SAFE (exchange, &session->exchanges, link)
            busy |= exchange_advance(exchange);
        busy |= channel_write(&session->task);
    }

    /* A thousand idle connections should hold little memory. */
    if (TAILQ_EMPTY(&session->exchanges)) {
        channel_trim(&session->task);
        TAILQ_FOREACH_SAFE (upstream, &session->upstreams, link)
            channel_trim(&upstream->channel);
    }
    return any;
}
