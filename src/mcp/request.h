#pragma once

/* One call of a tool. Calls take turns in the order of their arrival, so that two edits of a file cannot cross and a
 * command sees what was written before it. One that watches a process gives up its turn, and so any number of those
 * run together. A tool is a chain of steps; each ends in a call with a next step, in a watch, or in an answer, after
 * which the Request is gone. */

#include "mcp/server.h"

#define REQUESTS_MAX 128

typedef struct Tool Tool;
typedef void Step(Request *request, const json_t *results);
typedef void Watch(Request *request);

struct Request {
    Server *server;
    Reply reply;
    const Tool *tool;
    json_t *arguments;
    bool has_begun, has_turn;
    Step *next;

    /* Called whenever the process may have changed, and when the alarm has rung. */
    Watch *watch;
    Process *process;
    bool owns_process, is_due;
    sd_event_source *alarm;

    json_t *progress_token;
    sd_event_source *ticker;
    uint64_t ticks;

    /* The answer: `text` is its first block, if there is any. */
    Buffer text;
    json_t *blocks, *structured;
    bool is_error;

    uint64_t position, line; /* of a file that is being read */
    TAILQ_ENTRY(Request) link;
};

int requests_init(Server *server);
/* Lets each request look again, before the loop next sleeps. */
void requests_wake(Server *server);
/* Answers all with an error. */
void requests_abort(Server *server);

void request_begin(Reply *reply, const Tool *tool, const json_t *arguments, const json_t *progress_token);
void request_cancel(Server *server, const json_t *id);

/* Takes the options. A call that fails is answered with request_fail(). */
void request_call(Request *request, Call call, json_t *options, Step *next);
/* The alarm is set unless the delay is UNLIMITED. */
void request_watch(Request *request, Watch *watch, uint64_t delay);

/* Adds a block of text after the first. */
void request_note(Request *request, const char *format, ...) PRINTF(2, 3);
void request_finish(Request *request);
/* These answer with a tool error, in place of the text so far. */
void request_fail(Request *request, const Error *failure);
void request_refuse(Request *request, const char *format, ...) PRINTF(2, 3);
