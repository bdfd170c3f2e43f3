#include "proxy/exchange.h"

#include "proxy/session.h"
#include "proxy/upstream.h"

Exchange *exchange_new(Session *session) {
    Exchange *exchange = calloc(1, sizeof(Exchange));

    if (!exchange)
        return NULL;
    exchange->session = session;
    session->proxy->exchange_count++;
    session->proxy->extra_count += !TAILQ_EMPTY(&session->exchanges);
    TAILQ_INSERT_TAIL(&session->exchanges, exchange, link);
    return exchange;
}

void exchange_report(Exchange *exchange, unsigned status, const char *failure) {
    if (!exchange->is_reported)
        exchange->session->proxy->hooks->answered(exchange, status, failure);
    exchange->is_reported = true;
}

static void settle(Exchange *exchange) {
    if (exchange->state == EXCHANGE_ASKING)
        exchange->session->proxy->hooks->withdraw(exchange);
    upstream_detach(exchange);
    request_release(exchange);
    buffer_done(&exchange->request.body);
    exchange->state = EXCHANGE_SETTLED;
}

void exchange_free(Exchange *exchange) {
    if (exchange->state == EXCHANGE_QUEUED || exchange->state == EXCHANGE_SENT)
        exchange_report(exchange, 0, "the task gave up first");
    settle(exchange);

    exchange->session->proxy->exchange_count--;
    TAILQ_REMOVE(&exchange->session->exchanges, exchange, link);
    exchange->session->proxy->extra_count -= !TAILQ_EMPTY(&exchange->session->exchanges);
    response_drop_interims(exchange);
    sieve_done(&exchange->sieve);
    buffer_done(&exchange->uri);
    flow_done(&exchange->request);
    flow_done(&exchange->answer);
    flow_done(&exchange->response);
    free(exchange);
}

static void respond(Exchange *exchange, unsigned status, const char *reason, const char *verb, const char *why) {
    Flow *response = &exchange->response;

    settle(exchange);
    if (response->has_head) {
        response->broken = !response->ended;
        return;
    }

    flow_done(response);
    response->status = status;
    buffer_append_string(&response->start, reason);
    /* git shows the user a body of this type. */
    headers_add(&response->headers, "Content-Type", "text/plain; charset=utf-8");
    buffer_printf(&response->body, "cordon: %s %s: %s\n", verb, target_format(&exchange->session->target).text, why);
    response->length = response->body.size;
    response->has_head = response->has_length = response->ended = true;

    /* pip shows only the reason phrase, and npm only this header. */
    AUTO(buffer_done) Buffer line = {0};
    for (const char *at = buffer_data(&response->body); *at && *at != '\n'; at++)
        buffer_append(&line, *at >= ' ' && *at <= '~' ? at : "?", 1);
    buffer_printf(&response->start, " (%s)", buffer_data(&line));
    headers_add(&response->headers, "npm-notice", buffer_data(&line));
    if (!response_has_body(exchange, status))
        buffer_done(&response->body);
}

void exchange_refuse(Exchange *exchange, const Verdict *verdict) {
    if (exchange->state == EXCHANGE_SETTLED)
        return;
    exchange->session->proxy->hooks->refused(exchange->session, exchange, verdict);
    exchange->is_reported = true;
    respond(exchange, 403, "Forbidden", "blocked", verdict->rule);
}

void exchange_refuse_malformed(Exchange *exchange, const char *problem) {
    Verdict verdict = verdict_new(REASON_PROTOCOL, "the HTTP request is malformed: %s", problem);

    exchange_refuse(exchange, &verdict);
}

void exchange_fail(Exchange *exchange, const char *format, ...) {
    char failure[640];
    va_list arguments;

    if (exchange->state == EXCHANGE_SETTLED)
        return;
    va_start(arguments, format);
    vsnprintf(failure, sizeof(failure), format, arguments);
    va_end(arguments);
    exchange_report(exchange, 0, failure);
    respond(exchange, 502, "Bad Gateway", "cannot reach", failure);
}

void exchange_break(Exchange *exchange, const char *failure) {
    exchange_report(exchange, 0, failure);
    settle(exchange);
    exchange->response.broken = !exchange->response.ended;
}

bool exchange_advance(Exchange *exchange) {
    if (exchange->state != EXCHANGE_SETTLED &&
        (flow_has_failed(&exchange->request) || flow_has_failed(&exchange->answer))) {
        exchange_fail(exchange, "the gate is out of memory");
        return true;
    }
    if (exchange->state == EXCHANGE_COLLECTING)
        return request_collect(exchange);
    if (exchange->state == EXCHANGE_QUEUED)
        return !exchange->upstream && upstream_assign(exchange);

    /* Nobody is left to take the rest of the request. */
    bool discards = exchange->state >= EXCHANGE_SENT && !exchange->upstream && exchange->request.body.size > 0;
    if (discards)
        buffer_done(&exchange->request.body);
    return (exchange->state == EXCHANGE_SENT && response_advance(exchange)) || discards;
}
