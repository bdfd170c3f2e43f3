#pragma once

/* A Proxy with one Session, and hooks that write down what they are told. The fuzz targets use it too. */

#include "policy/profile.h"
#include "proxy/upstream.h"

#define VALUE "\xc3\xa9Real-Value~0123"
#define PLACEHOLDER "cordon_0000000000111111111122222222223333333333"
#define TLS_PLACEHOLDER "cordon_aaaaaaaaaabbbbbbbbbbccccccccccdddddddddd"

typedef struct Rig {
    Egress egress;
    Proxy proxy;
    Session *session;
    Buffer log;
    Exchange *asked;
    bool is_approved;
} Rig;

static inline Rig *rig_of(const Session *session) {
    return session->proxy->userdata;
}

static inline void rig_on_refused(const Session *session, const Exchange *exchange, const Verdict *verdict) {
    buffer_printf(&rig_of(session)->log, "refused %s: %s\n", reason_name(verdict->reason), verdict->rule);
}

static inline void rig_on_answered(const Exchange *exchange, unsigned status, const char *failure) {
    buffer_printf(&rig_of(exchange->session)->log, "answered %u%s%s\n", status, failure ? " " : "", failure ?: "");
}

static inline void rig_on_secret_used(const Exchange *exchange, const Grant *grant) {
    buffer_printf(&rig_of(exchange->session)->log, "used %s\n", grant->name);
}

static inline bool rig_is_approved(const Exchange *exchange) {
    return rig_of(exchange->session)->is_approved;
}

static inline Verdict rig_on_ask(Exchange *exchange) {
    rig_of(exchange->session)->asked = exchange;
    return exchange->verdict;
}

static inline void rig_on_withdraw(Exchange *exchange) {
    Rig *rig = rig_of(exchange->session);

    buffer_append_string(&rig->log, "withdrawn\n");
    if (rig->asked == exchange)
        rig->asked = NULL;
}

static inline void rig_set_secret(Rig *rig, size_t index, const char *value) {
    if (keyring_set(&rig->proxy.keyring, &rig->proxy.keyring.secrets[index], value, strlen(value)) < 0)
        abort();
}

static inline void rig_init(Rig *rig) {
    static const ProxyHooks hooks = {rig_on_refused,  rig_on_answered, rig_on_secret_used,
                                     rig_is_approved, rig_on_ask,      rig_on_withdraw};
    static const char text[] = "[Network]\nAllow=api.test other.test\n"
                               "Deny=DELETE http://api.test/**\nDeny=DELETE https://api.test/**\n"
                               "Deny=DELETE http://other.test/**\nAsk=POST http://api.test/ask\n"
                               "[Secret api]\nVariable=A\nHosts=api.test\nPlaintext=yes\n"
                               "[Secret strict]\nVariable=B\nHosts=api.test\nHeader=X-Key\n";
    AUTO(profile_freep) Profile *profile = NULL;
    AUTO(draft_done) Draft spec = draft_new(MESSAGE_SPEC, 0);
    Message message;
    Grants grants;
    Error error;

    *rig = (Rig){0};
    if (profile_new("test", &profile) < 0 || profile_parse(profile, "test", text, strlen(text), &error) < 0 ||
        egress_from_profile(profile, &rig->egress, &error) < 0 || grants_to_draft(profile, 0, &spec, &error) < 0 ||
        draft_seal(&spec, 0) < 0 ||
        message_parse(buffer_data(&spec.buffer), spec.buffer.size, MESSAGE_SIZE_MAX, &message) <= 0 ||
        grants_from_message(&message, &grants, &error) < 0 ||
        proxy_init(&rig->proxy, "task", &rig->egress, grants, &hooks, rig) < 0)
        abort();
    memcpy(grants.items[0].placeholder, PLACEHOLDER, sizeof(PLACEHOLDER));
    memcpy(grants.items[1].placeholder, TLS_PLACEHOLDER, sizeof(TLS_PLACEHOLDER));
    rig_set_secret(rig, 0, VALUE);
    rig_set_secret(rig, 1, "Strict-Value~4567");
}

/* In place of the Session before. */
static inline void rig_connect(Rig *rig, const char *host, uint16_t port) {
    Target target;

    session_free(rig->session);
    buffer_truncate(&rig->log, 0);
    if (!target_set(&target, host, strlen(host), port) || !(rig->session = session_new(&rig->proxy, &target, NULL)))
        abort();
}

static inline void rig_done(Rig *rig) {
    session_free(rig->session);
    proxy_done(&rig->proxy);
    egress_done(&rig->egress);
    buffer_done(&rig->log);
}

/* Every dial succeeds at once. An Upstream that is over stays, with what it sent. */
static inline void rig_advance(Rig *rig) {
    do {
        TAILQ_FOREACH_SAFE (upstream, &rig->session->upstreams, link)
            upstream_connected(upstream);
    } while (session_advance(rig->session));
}

static inline void rig_feed(Rig *rig, Channel *channel, const void *data, size_t size) {
    buffer_append(&channel->wire_in, data, size);
    rig_advance(rig);
}

/* The latest, or NULL. */
static inline Upstream *rig_upstream(const Rig *rig) {
    Upstream *last = NULL;

    TAILQ_FOREACH_SAFE (upstream, &rig->session->upstreams, link)
        last = upstream;
    return last;
}

static inline void rig_decide(Rig *rig, bool is_approved) {
    Verdict verdict = verdict_new(is_approved ? REASON_ALLOWED : REASON_NOT_APPROVED, "somebody said so");

    exchange_decide(TAKE_PTR(rig->asked), &verdict);
    rig_advance(rig);
}
