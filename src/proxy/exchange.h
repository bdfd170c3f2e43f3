#pragma once

/* One request and its response: the decision, the wait for approval, the swap and the filter, for every version of
 * HTTP. The task's side fills `request` and drains `response`. The server's side drains `request` and fills `answer`,
 * which becomes `response` once it is filtered. request.c has the way out, and response.c the way back. */

#include "proxy/proxy.h"
#include "proxy/sieve.h"

/* Of the body of a request that waits for approval, and of all those together. */
#define HELD_BODY_MAX (16 * MIB)
#define HELD_BODIES_MAX (32 * MIB)
/* Of 1xx responses that the task has not taken yet. More are dropped. */
#define INTERIMS_MAX 4

typedef enum ExchangeState {
    EXCHANGE_NEW,        /* its head is not whole yet */
    EXCHANGE_COLLECTING, /* its body, to ask about */
    EXCHANGE_ASKING,
    EXCHANGE_QUEUED, /* allowed, and waiting for a connection */
    EXCHANGE_SENT,
    EXCHANGE_SETTLED, /* the gate has given the response itself, or has broken it off */
} ExchangeState;

/* What HTTP/2 keeps for one side. */
typedef struct Http2Stream {
    int32_t id;
    size_t uncredited;
    bool has_head, is_deferred, is_reset;
    const char *problem;
} Http2Stream;

struct Exchange {
    TAILQ_ENTRY(Exchange) link;
    Session *session;
    Upstream *upstream;
    ExchangeState state;
    uint64_t question; /* for the hooks to set */

    char method[METHOD_LENGTH_MAX + 1];
    TargetText authority;
    Buffer uri; /* as it was decided, and is sent */
    Verdict verdict;
    const Secret *refused_secret;
    Flow request, answer, response;
    Flow interims[INTERIMS_MAX];
    size_t interim_count;

    bool has_body; /* the request */
    bool wants_websocket, wants_trailers, is_tunnel;
    bool was_held, was_retried, is_reported;
    uint64_t held_size;
    bool is_filtered;
    Search search;
    Sieve sieve;

    Http2Stream task_stream, server_stream;
    uint32_t reset_code; /* of HTTP/2, from the server */
};

Exchange *exchange_new(Session *session);
void exchange_free(Exchange *exchange);
/* Returns whether it did anything. */
bool exchange_advance(Exchange *exchange);

/* Each answers the task with the reason, or breaks off a response that has begun. */
void exchange_refuse(Exchange *exchange, const Verdict *verdict);
void exchange_refuse_malformed(Exchange *exchange, const char *problem);
void exchange_fail(Exchange *exchange, const char *format, ...) PRINTF(2, 3);
/* Ends it as the server did, without a word. */
void exchange_break(Exchange *exchange, const char *failure);
void exchange_report(Exchange *exchange, unsigned status, const char *failure);

/* request.c */

/* Decides on a request whose method, target and headers are there. `authority` is HTTP/2's, or NULL. */
void request_begin(Exchange *exchange, const char *authority);
/* Call it as soon as the request has ended. */
void request_check_trailers(Exchange *exchange);
bool request_wants_body(const Exchange *exchange);
bool request_collect(Exchange *exchange);
/* Gives up its share of HELD_BODIES_MAX. */
void request_release(Exchange *exchange);
/* The answer to ask(). Advance the Session afterwards. */
void exchange_decide(Exchange *exchange, const Verdict *verdict);
/* Gives the headers to send now, secrets included, or settles the Exchange. */
bool request_depart(Exchange *exchange, Headers *ret);
/* Appends the URL. */
void request_append_url(const Exchange *exchange, bool with_query, Buffer *buffer);

/* response.c */

/* Takes `answer`, which is a 1xx, and leaves it empty for the next. */
void response_take_interim(Exchange *exchange);
void response_drop_interims(Exchange *exchange);
bool response_has_body(const Exchange *exchange, unsigned status);
bool response_advance(Exchange *exchange);
