/* A request's way out: the checks, the decision, the wait for approval, and the swap. */

#include "proxy/exchange.h"
#include "proxy/session.h"

static Verdict refusal(const char *why) {
    return verdict_new(REASON_PROTOCOL, "%s", why);
}

static bool has_port(const char *authority, size_t size) {
    const char *colon = memrchr(authority, ':', size);

    return colon && !memchr(colon, ']', (size_t) (authority + size - colon));
}

static bool is_on_default_port(const Session *session) {
    return session->target.port == (session_is_tls(session) ? 443 : 80);
}

static TargetText format_authority(const Target *target, bool with_port) {
    TargetText text = target_format(target);
    char *colon = strrchr(text.text, ':');

    if (!with_port && colon)
        *colon = 0;
    return text;
}

/* A signature may cover whether the task named the port, so that much of its spelling is kept. */
static Verdict take_authority(Exchange *exchange, const char *authority, size_t size, const char *where) {
    exchange->authority = format_authority(&exchange->session->target, has_port(authority, size));
    return session_check_host(exchange->session, authority, size, where);
}

/* Every place that can name a host has to name the one that was connected to. */
static Verdict check_hosts(Exchange *exchange, const char *authority) {
    const Session *session = exchange->session;
    const char *scheme = session_is_tls(session) ? "https://" : "http://";
    Flow *request = &exchange->request;
    Verdict verdict = {.reason = REASON_ALLOWED};

    exchange->authority = format_authority(&session->target, !is_on_default_port(session));
    if (headers_count(&request->headers, "Host") > 1)
        return refusal("the HTTP request has more than one Host");
    const char *host = headers_find(&request->headers, "Host");
    if (host)
        verdict = take_authority(exchange, host, strlen(host), "HTTP Host");
    if (verdict_allows(&verdict) && authority)
        verdict = take_authority(exchange, authority, strlen(authority), "HTTP/2 authority");

    const char *target = buffer_data(&request->start);
    if (!verdict_allows(&verdict) || target[0] == '/' || streq(target, "*"))
        return verdict;
    if (strncasecmp(target, scheme, strlen(scheme)) != 0)
        return verdict_new(REASON_PROTOCOL, "the HTTP request is for neither a path nor an %s URL", scheme);

    size_t size = strcspn(target + strlen(scheme), "/?");
    verdict = take_authority(exchange, target + strlen(scheme), size, "host in the HTTP request line");
    buffer_consume(&request->start, strlen(scheme) + size - 1);
    /* The authority's last byte makes room for a slash, if the path lacks one. */
    if (buffer_data(&request->start)[1] == '/')
        buffer_consume(&request->start, 1);
    else
        *(char *) buffer_data(&request->start) = '/';
    return verdict;
}

static Verdict check_secrets(Exchange *exchange) {
    const Session *session = exchange->session;

    return keyring_check(&session->proxy->keyring, &session->target, session_is_tls(session),
                         buffer_data(&exchange->uri), &exchange->request.headers, &exchange->refused_secret);
}

static Verdict decide(Exchange *exchange, const char *authority) {
    const Session *session = exchange->session;
    const Flow *flow = &exchange->request;

    if (flow_has_failed(flow))
        return verdict_new(REASON_LIMIT, "the gate is out of memory");
    if (caseeq(exchange->method, "CONNECT"))
        return refusal("HTTP CONNECT would open a tunnel to another host");
    Verdict verdict = check_hosts(exchange, authority);
    if (!verdict_allows(&verdict))
        return verdict;

    HttpRequest request = {&session->target, session_is_tls(session), exchange->method, buffer_data(&flow->start),
                           flow->start.size};
    HEADERS_FOREACH (header, &flow->headers)
        http_request_note_header(&request, header.name, header.value);
    verdict = egress_decide_request(session->proxy->egress, &request, &exchange->uri);
    if (!verdict_allows(&verdict) && !verdict_asks(&verdict))
        return verdict;
    if (exchange->uri.failed)
        return verdict_new(REASON_LIMIT, "the gate is out of memory");

    Verdict on_secrets = check_secrets(exchange);
    return verdict_allows(&on_secrets) ? verdict : on_secrets;
}

/* Leaves the headers as the server will get them, but for the secrets and the framing. Of all upgrades only a
 * WebSocket is passed on: a client that offers h2c or TLS also does without, and they would hide further requests. */
static void rewrite_headers(Exchange *exchange) {
    Headers *headers = &exchange->request.headers;

    exchange->wants_trailers = strcasestr(headers_find(headers, "TE") ?: "", "trailers");
    exchange->wants_websocket = caseeq(headers_find(headers, "Upgrade") ?: "", "websocket") &&
                                streq(exchange->method, "GET") && !exchange->has_body;
    headers_remove_hop_by_hop(headers);
    headers_remove(headers, "Host");
    if (exchange->wants_websocket) {
        headers_add(headers, "Connection", "Upgrade");
        headers_add(headers, "Upgrade", "websocket");
    }

    if (!exchange->is_filtered)
        return;
    headers_remove(headers, "Accept-Encoding");
    headers_add(headers, "Accept-Encoding", "identity");
    headers_remove(headers, "Sec-WebSocket-Extensions");
    headers_remove(headers, "grpc-accept-encoding");
}

static bool check_held_size(Exchange *exchange, uint64_t size) {
    const Proxy *proxy = exchange->session->proxy;
    bool is_large = size > HELD_BODY_MAX;

    if (!is_large && proxy->held_size - exchange->held_size + size <= HELD_BODIES_MAX)
        return true;
    Verdict verdict = verdict_new(REASON_LIMIT, "%s, and %s", exchange->verdict.rule,
                                  is_large ? "a body of more than 16M cannot be held for approval"
                                           : "the bodies that wait for approval cannot exceed 32M together");
    exchange_refuse(exchange, &verdict);
    return false;
}

static void hold(Exchange *exchange) {
    Flow *request = &exchange->request;

    exchange->state = EXCHANGE_COLLECTING;
    exchange->was_held = true;
    if (request->has_length && !check_held_size(exchange, request->length))
        return;
    /* The server may not be asked yet, and the approver has to see the body. */
    if (caseeq(headers_find(&request->headers, "Expect") ?: "", "100-continue")) {
        headers_remove(&request->headers, "Expect");
        Flow *interim = &exchange->interims[exchange->interim_count++];
        interim->status = 100;
        buffer_append_string(&interim->start, "Continue");
    }
}

void request_begin(Exchange *exchange, const char *authority) {
    const Session *session = exchange->session;

    exchange->has_body = !exchange->request.ended;
    exchange->search = keyring_search(&session->proxy->keyring, &session->target);
    exchange->is_filtered = exchange->search.owners[0] || exchange->search.owners[1];
    exchange->verdict = decide(exchange, authority);
    if (!verdict_allows(&exchange->verdict) && !verdict_asks(&exchange->verdict)) {
        exchange_refuse(exchange, &exchange->verdict);
        return;
    }

    rewrite_headers(exchange);
    if (verdict_asks(&exchange->verdict) && !session->proxy->hooks->is_approved(exchange))
        hold(exchange);
    else {
        exchange->verdict.reason = REASON_ALLOWED;
        exchange->state = EXCHANGE_QUEUED;
    }
}

/* Some servers merge trailers with the headers, on which the decision has been made. */
void request_check_trailers(Exchange *exchange) {
    Headers *trailers = &exchange->request.trailers;
    HttpRequest request = {&exchange->session->target, .method = exchange->method};

    HEADERS_FOREACH (header, trailers)
        http_request_note_header(&request, header.name, header.value);
    if (request.override[0] || request.fault || headers_find(trailers, "Host"))
        exchange_refuse_malformed(exchange, "a trailer would change what it asks for");
    headers_remove_hop_by_hop(trailers);
}

bool request_wants_body(const Exchange *exchange) {
    return exchange->request.body.size < FLOW_ROOM || exchange->state == EXCHANGE_COLLECTING;
}

bool request_collect(Exchange *exchange) {
    Proxy *proxy = exchange->session->proxy;
    Flow *request = &exchange->request;

    if (!check_held_size(exchange, request->body.size))
        return true;
    proxy->held_size += request->body.size - exchange->held_size;
    exchange->held_size = request->body.size;
    if (!request->ended)
        return false;

    Verdict verdict = proxy->hooks->ask(exchange);
    if (verdict_asks(&verdict))
        exchange->state = EXCHANGE_ASKING;
    else
        exchange_decide(exchange, &verdict);
    return true;
}

void request_release(Exchange *exchange) {
    exchange->session->proxy->held_size -= exchange->held_size;
    exchange->held_size = 0;
}

void exchange_decide(Exchange *exchange, const Verdict *verdict) {
    exchange->state = EXCHANGE_QUEUED;
    exchange->verdict = *verdict;
    if (!verdict_allows(verdict))
        exchange_refuse(exchange, verdict);
}

bool request_depart(Exchange *exchange, Headers *ret) {
    Proxy *proxy = exchange->session->proxy;
    uint64_t used = 0;

    /* Again, since a secret may have gone while the request waited. */
    Verdict verdict = check_secrets(exchange);
    int r = verdict_allows(&verdict) ? keyring_swap(&proxy->keyring, &exchange->request.headers, ret, &used) : 0;
    if (r < 0 || flow_has_failed(&exchange->request))
        verdict = verdict_new(REASON_LIMIT, r == -E2BIG ? "with its secrets, the request's head is longer than 128K"
                                                        : "the gate is out of memory");
    if (!verdict_allows(&verdict)) {
        exchange_refuse(exchange, &verdict);
        return false;
    }

    for (size_t i = 0; i < proxy->keyring.grants.count; i++)
        if (used >> i & 1)
            proxy->hooks->secret_used(exchange, &proxy->keyring.grants.items[i]);
    exchange->state = EXCHANGE_SENT;
    return true;
}

void request_append_url(const Exchange *exchange, bool with_query, Buffer *buffer) {
    const Session *session = exchange->session;
    const char *uri = buffer_data(&exchange->uri);

    buffer_printf(buffer, "%s://%s", session_is_tls(session) ? "https" : "http",
                  format_authority(&session->target, !is_on_default_port(session)).text);
    if (uri[0] == '/')
        buffer_append(buffer, uri, with_query ? exchange->uri.size : strcspn(uri, "?"));
}
