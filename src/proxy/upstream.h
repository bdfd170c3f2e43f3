#pragma once

/* One connection to the server. It speaks HTTP/2 if both the task and the server do. If only the task does, each of
 * its requests at a time gets a connection of its own. */

#include "proxy/session.h"

/* For one connection of the task. Further requests wait their turn. */
#define UPSTREAMS_MAX 32

typedef enum UpstreamState {
    UPSTREAM_DIALING,
    UPSTREAM_GREETING,
    UPSTREAM_READY,
    UPSTREAM_OVER,
} UpstreamState;

struct Upstream {
    TAILQ_ENTRY(Upstream) link;
    Session *session;
    void *userdata; /* the owner's, and NULL at first */
    UpstreamState state;
    Channel channel;
    size_t exchange_count;
    bool is_private; /* to one request that was approved */
    bool was_used;

    Http1Reader reader;
    Http1Writer writer;
    bool closes; /* after this response */
    nghttp2_session *http2;
};

#define UPSTREAM_EXCHANGES_FOREACH(exchange, upstream_) \
    TAILQ_FOREACH_SAFE (exchange, &(upstream_)->session->exchanges, link) \
        if ((exchange)->upstream == (upstream_))

/* For the owner. Each of the first three is an outcome of dialling, and the last two of those may also come later. */
void upstream_connected(Upstream *upstream);
void upstream_refuse(Upstream *upstream, const Verdict *verdict);
void upstream_fail(Upstream *upstream, const char *failure);
void upstream_free(Upstream *upstream);

/* Finds or starts a connection for an Exchange that is queued. False if it has to wait. */
bool upstream_assign(Exchange *exchange);
/* Parts an Exchange from its connection, if it has one, and cancels what is unfinished. */
void upstream_detach(Exchange *exchange);
void upstream_close(Upstream *upstream);
bool upstream_advance(Upstream *upstream);

bool http1_server_advance(Upstream *upstream);
int http2_server_start(Upstream *upstream);
bool http2_server_advance(Upstream *upstream);
void http2_server_cancel(Upstream *upstream, Exchange *exchange);
