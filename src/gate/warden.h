#pragma once

/* The state behind inspection.h, in cordon-gate-inspect.
 *
 *   inspection.c        the start, the secrets' values, and cordond's messages
 *   intercept.c         the sockets of an inspected connection, around the proxy library's Session
 *   questions.c         requests and connections that wait for a person
 *   report-request.c    the http and secret records */

#include "gate/inspection.h"
#include "proxy/upstream.h"

typedef struct Intercept Intercept;
typedef struct Question Question;
typedef struct Permit Permit;

struct Warden {
    Gate *gate;
    char *task;
    Proxy proxy;
    uint64_t started;
    sd_event_source *expiry;
    Link *control; /* to cordond */

    TAILQ_HEAD(, Intercept) intercepts;
    TAILQ_HEAD(, Question) questions;
    TAILQ_HEAD(, Permit) permits;
    unsigned question_count;
    uint64_t last_question;
    Allowance asking;
};

static inline Warden *warden_of(const Session *session) {
    return session->proxy->userdata;
}

/* intercept.c */
/* May free the Session. */
void intercept_advance(Session *session);
/* Of the server, or zeroed. */
Address intercept_address(const Session *session);
void intercepts_catch_up(Warden *warden);
void intercepts_close(Warden *warden);

/* questions.c */
bool question_is_approved(const Exchange *exchange);
Verdict question_ask(Exchange *exchange);
void question_withdraw(Exchange *exchange);
void questions_take_decision(Warden *warden, const Message *decision);
/* `why` completes "…, and ". */
void questions_deny_all(Warden *warden, const char *why);
void questions_close(Warden *warden);

/* report-request.c */
/* Adds where it goes, and the query only if the profile asks for that. */
void record_request(Record *record, const Exchange *exchange);
/* Appends "METHOD URL", likewise. */
void describe_request(const Exchange *exchange, Buffer *buffer);
void report_request_refused(const Session *session, const Exchange *exchange, const Verdict *verdict);
void report_request_answered(const Exchange *exchange, unsigned status, const char *failure);
void report_secret_used(const Exchange *exchange, const Grant *grant);
/* The result is "set", "rotated", "revoked" or "expired". */
void report_secret_changed(Warden *warden, const Grant *grant, const char *result);
