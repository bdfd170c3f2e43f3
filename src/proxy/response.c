/* A response's way back, through the Sieve if it comes from a secret's host. */

#include "proxy/exchange.h"
#include "proxy/session.h"

static void copy_head(const Exchange *exchange, Flow *from, Flow *to) {
    headers_remove_hop_by_hop(&from->headers);
    to->status = from->status;
    redact_whole(&exchange->search, buffer_data(&from->start), from->start.size, &to->start);
    sieve_headers(&exchange->search, &from->headers, &to->headers);
}

void response_take_interim(Exchange *exchange) {
    if (exchange->interim_count < INTERIMS_MAX)
        copy_head(exchange, &exchange->answer, &exchange->interims[exchange->interim_count++]);
    flow_done(&exchange->answer);
}

void response_drop_interims(Exchange *exchange) {
    while (exchange->interim_count > 0)
        flow_done(&exchange->interims[--exchange->interim_count]);
}

bool response_has_body(const Exchange *exchange, unsigned status) {
    return status == 101 || (status >= 200 && status != 204 && status != 304 && !streq(exchange->method, "HEAD"));
}

static bool move_piece(Exchange *exchange) {
    Buffer *from = &exchange->answer.body, *to = &exchange->response.body;

    if (exchange->is_filtered)
        return sieve_step(&exchange->sieve, from, to);
    size_t size = MIN(from->size, FLOW_ROOM / 2);
    buffer_append(to, buffer_data(from), size);
    buffer_consume(from, size);
    return size > 0;
}

static bool move_body(Exchange *exchange) {
    Flow *answer = &exchange->answer, *response = &exchange->response;
    bool moved = false, is_drained = false;

    while (response->body.size < FLOW_ROOM && !(is_drained = !move_piece(exchange)))
        moved = true;

    if (is_drained && answer->ended && exchange->is_filtered)
        sieve_finish(&exchange->sieve, &answer->body, &response->body);
    if (is_drained && answer->ended) {
        headers_remove_hop_by_hop(&answer->trailers);
        sieve_headers(&exchange->search, &answer->trailers, &response->trailers);
    }
    response->broken = exchange->sieve.problem || flow_has_failed(response) || (is_drained && answer->broken);
    response->ended = is_drained && answer->ended && !response->broken;
    return moved || response->ended || response->broken;
}

/* A placeholder is seldom as long as its value, so a filtered body's length is known only at its end. A small one is
 * waited for, and a larger one goes without its length. */
static bool start(Exchange *exchange) {
    Flow *answer = &exchange->answer, *response = &exchange->response;
    bool has_body = response_has_body(exchange, answer->status), may_change = exchange->is_filtered && has_body;
    bool is_small = may_change && answer->has_length && answer->length <= SIEVE_WHOLE_MAX && !exchange->is_tunnel;

    if (is_small && !answer->ended && !answer->broken)
        return false;
    if (exchange->is_filtered)
        sieve_start(&exchange->sieve, &exchange->search, answer, has_body);
    if (exchange->sieve.problem) {
        exchange_fail(exchange, "the server's response %s", exchange->sieve.problem);
        return true;
    }

    exchange_report(exchange, answer->status, NULL);
    copy_head(exchange, answer, response);
    response->has_head = true;
    (void) move_body(exchange);
    response->has_length = answer->has_length && (!may_change || (is_small && response->ended));
    response->length = may_change ? response->body.size : answer->length;
    return true;
}

bool response_advance(Exchange *exchange) {
    if (!exchange->answer.has_head || exchange->response.ended || exchange->response.broken)
        return false;
    return exchange->response.has_head ? move_body(exchange) : start(exchange);
}
