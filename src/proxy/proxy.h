#pragma once

/* What opens a task's HTTP, decides on each request, and puts secrets in and takes them out. It has no sockets and no
 * timers: bytes go in and out of Channels, and all else goes through hooks.
 *
 *   task ── Channel ── http1-task.c ─┐            ┌─ http1-server.c ── Channel ── server
 *                      http2-task.c ─┴─ Exchange ─┴─ http2-server.c
 *           └─────── Session ───────┘             └──────── Upstream ────────┘
 *
 * The two sides share nothing but the Exchange, and a server is dialled only for a request that has been allowed. */

#include "proxy/authority.h"
#include "proxy/keyring.h"

typedef struct Exchange Exchange;
typedef struct Session Session;
typedef struct Upstream Upstream;

/* None may call back into the proxy. */
typedef struct ProxyHooks {
    /* Before the task can see the refusal. There is no Exchange if it came before any request. */
    void (*refused)(const Session *session, const Exchange *exchange, const Verdict *verdict);
    /* Once for each request that was allowed: with the status of the response, or with why there is none. */
    void (*answered)(const Exchange *exchange, unsigned status, const char *failure);
    /* Before the value is sent. */
    void (*secret_used)(const Exchange *exchange, const Grant *grant);

    /* Whether an earlier approval covers the request, which its verdict asks about. */
    bool (*is_approved)(const Exchange *exchange);
    /* The request is whole. Gives a refusal, or a verdict that asks: then exchange_decide() or withdraw() follows. */
    Verdict (*ask)(Exchange *exchange);
    void (*withdraw)(Exchange *exchange);
} ProxyHooks;

typedef struct Proxy {
    const Egress *egress;
    const ProxyHooks *hooks;
    void *userdata;
    Keyring keyring;
    Authority *authority;
    SSL_CTX *for_task, *for_servers;
    size_t exchange_count;
    size_t extra_count; /* of those, all but one of each Session */
    uint64_t held_size; /* of the bodies that wait for approval */
} Proxy;

/* Takes over the grants. Call proxy_done() also on failure. */
int proxy_init(Proxy *proxy, const char *task, const Egress *egress, Grants grants, const ProxyHooks *hooks,
               void *userdata);
void proxy_done(Proxy *proxy);

/* Both give NULL on failure. */
SSL *proxy_accept_tls(Proxy *proxy, Session *session);
/* It checks the server's certificate and name against the host's trust store. */
SSL *proxy_connect_tls(Proxy *proxy, const Target *target, bool offers_http2);
bool tls_speaks_http2(const SSL *tls);
