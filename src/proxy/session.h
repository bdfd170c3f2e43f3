#pragma once

/* One inspected connection of the task, with the connections to the server that its requests need.
 *
 * Its owner moves bytes in and out of each Channel, calls session_advance(), and then looks at `upstreams`: it dials
 * for one that is new, and frees one that is over. Once the task's Channel is shut, there is nothing more to do. */

#include <nghttp2/nghttp2.h>

#include "proxy/exchange.h"
#include "proxy/http1.h"

/* Of requests at once, on one connection of HTTP/2. */
#define STREAMS_MAX 100
/* On all of them together, not counting one on each, for which the gate's memory grows with OpenConnectionsMax=. */
#define EXTRA_STREAMS_MAX 384

typedef enum Version {
    VERSION_UNKNOWN,
    VERSION_HTTP1,
    VERSION_HTTP2,
} Version;

struct Session {
    Proxy *proxy;
    Target target;
    void *userdata;
    Channel task;
    Version version;
    bool has_spoken; /* HTTP, or has at least said that it will */
    bool is_refused;
    TAILQ_HEAD(, Exchange) exchanges;
    TAILQ_HEAD(, Upstream) upstreams;
    bool server_lacks_http2;

    Http1Reader reader;
    Http1Writer writer;
    bool closes; /* after this response */
    nghttp2_session *http2;
};

Session *session_new(Proxy *proxy, const Target *target, void *userdata);
/* Frees its Upstreams too. */
Session *session_free(Session *session);

/* Does all that can be done with what is there. Returns whether that was anything. */
bool session_advance(Session *session);
/* Gives up every request, and closes the task's Channel. */
void session_close(Session *session, bool is_orderly);

static inline bool session_is_tls(const Session *session) {
    return session->task.tls;
}

Verdict session_check_host(const Session *session, const char *host, size_t size, const char *where);
/* For what is wrong with the connection, not with a request. Only the first is reported. */
void session_report_refusal(Session *session, const Verdict *verdict);

bool http1_task_advance(Session *session);
int http2_task_start(Session *session);
bool http2_task_advance(Session *session);
