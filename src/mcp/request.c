#include "mcp/request.h"

#include "base/timer.h"
#include "mcp/advice.h"
#include "mcp/process.h"
#include "mcp/tool.h"

#define TICK_USEC USEC_PER_SEC

static void request_free(Request *request) {
    Server *server = request->server;

    TAILQ_REMOVE(&server->requests, request, link);
    sandbox_forget(server->sandbox, request);
    if (request->owns_process)
        process_abandon(request->process);
    reply_nothing(&request->reply);
    sd_event_source_disable_unref(request->alarm);
    sd_event_source_disable_unref(request->ticker);
    json_decref(request->arguments);
    json_decref(request->progress_token);
    json_decref(request->blocks);
    json_decref(request->structured);
    buffer_done(&request->text);
    free(request);
    requests_wake(server);
}

static json_t *text_block(const Buffer *text) {
    return text->failed ? NULL : json_pack("{ss,ss%}", "type", "text", "text", buffer_data(text), text->size);
}

void request_note(Request *request, const char *format, ...) {
    AUTO(buffer_done) Buffer note = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&note, format, arguments);
    va_end(arguments);
    request->text.failed |= json_array_append_new(request->blocks, text_block(&note)) < 0;
}

void request_finish(Request *request) {
    json_t *structured = request->reply.revision >= REVISION_2025_06_18 ? request->structured : NULL;

    if ((request->text.size > 0 || request->text.failed) &&
        json_array_insert_new(request->blocks, 0, text_block(&request->text)) < 0)
        reply_error(&request->reply, RPC_INTERNAL_ERROR, NULL, "out of memory");
    else
        reply_result(&request->reply, json_pack("{sO,sO*,sb}", "content", request->blocks, "structuredContent",
                                                structured, "isError", request->is_error));
    request_free(request);
}

static void begin_error(Request *request) {
    buffer_done(&request->text);
    json_array_clear(request->blocks);
    request->is_error = true;
}

void request_fail(Request *request, const Error *failure) {
    begin_error(request);
    advise_on_failure(sandbox_facts(request->server->sandbox), failure, &request->text);
    request_finish(request);
}

void request_refuse(Request *request, const char *format, ...) {
    va_list arguments;

    begin_error(request);
    va_start(arguments, format);
    buffer_vprintf(&request->text, format, arguments);
    va_end(arguments);
    request_finish(request);
}

static void on_answer(void *userdata, const json_t *results, const Error *failure) {
    Request *request = userdata;

    if (failure)
        request_fail(request, failure);
    else
        request->next(request, results);
}

void request_call(Request *request, Call call, json_t *options, Step *next) {
    json_auto_t *owned = options;
    Error error;

    call.options = owned;
    request->next = next;
    if (sandbox_call(request->server->sandbox, &call, on_answer, request, &error) < 0)
        request_fail(request, &error);
}

static int on_alarm(sd_event_source *source, uint64_t now, void *userdata) {
    Request *request = userdata;

    request->is_due = true;
    requests_wake(request->server);
    return 0;
}

void request_watch(Request *request, Watch *watch, uint64_t delay) {
    request->watch = watch;
    request->has_turn = false;
    request->is_due = timer_set(request->server->event, &request->alarm, delay, on_alarm, request) < 0;
    requests_wake(request->server);
}

static void describe_progress(const Request *request, Buffer *words) {
    for (size_t i = 0; i < 2 && request->process && words->size == 0; i++)
        capture_last_line(&request->process->output[i], words);
    if (words->size == 0)
        buffer_append_string(words, sandbox_is_starting(request->server->sandbox) ? "starting the sandbox"
                                    : request->has_begun                          ? "running"
                                                                                  : "waiting for earlier calls");
}

static int on_tick(sd_event_source *source, uint64_t now, void *userdata) {
    AUTO(buffer_done) Buffer words = {0};
    Request *request = userdata;
    Server *server = request->server;

    request->ticks++;
    if (request->reply.revision >= REVISION_2025_03_26)
        describe_progress(request, &words);
    /* A client that is not reading has no use for more. */
    if (server->out.size < MIB)
        server_notify(server, "notifications/progress",
                      json_pack("{sO,sI,ss*}", "progressToken", request->progress_token, "progress",
                                (json_int_t) request->ticks, "message", words.size > 0 ? buffer_data(&words) : NULL));
    (void) timer_set(server->event, &request->ticker, TICK_USEC, on_tick, request);
    return 0;
}

static void on_started(void *userdata, const json_t *results, const Error *failure) {
    Server *server = userdata;

    if (failure)
        TAILQ_FOREACH_SAFE (request, &server->requests, link)
            request_fail(request, failure);
    requests_wake(server);
}

static int on_wake(sd_event_source *source, void *userdata) {
    Server *server = userdata;
    Request *next;
    Error error;

    if (!sandbox_facts(server->sandbox)->description) {
        if (!TAILQ_EMPTY(&server->requests) && !sandbox_is_starting(server->sandbox) &&
            sandbox_start(server->sandbox, on_started, server, &error) < 0)
            on_started(server, NULL, &error);
        return 0;
    }

    TAILQ_FOREACH_SAFE (request, &server->requests, link)
        if (request->watch)
            request->watch(request);
    TAILQ_FOREACH (next, &server->requests, link)
        if (next->has_turn || !next->has_begun)
            break;
    if (next && !next->has_begun) {
        next->has_begun = next->has_turn = true;
        next->tool->run(next);
    }
    return 0;
}

int requests_init(Server *server) {
    int r = sd_event_add_defer(server->event, &server->scheduler, on_wake, server);

    /* Before the next read of a pipe, so that a watch sees all of the output. */
    return r < 0 ? r : sd_event_source_set_priority(server->scheduler, SD_EVENT_PRIORITY_IMPORTANT);
}

void requests_wake(Server *server) {
    (void) sd_event_source_set_enabled(server->scheduler, SD_EVENT_ONESHOT);
}

void requests_abort(Server *server) {
    TAILQ_FOREACH_SAFE (request, &server->requests, link) {
        reply_error(&request->reply, RPC_INTERNAL_ERROR, NULL, "the connection was closed before the call had ended");
        request_free(request);
    }
}

static Request *request_find(const Server *server, const json_t *id) {
    Request *request;

    TAILQ_FOREACH (request, &server->requests, link)
        if (json_equal(request->reply.id, id))
            break;
    return request;
}

void request_cancel(Server *server, const json_t *id) {
    Request *request = request_find(server, id);

    if (request)
        request_free(request);
}

void request_begin(Reply *reply, const Tool *tool, const json_t *arguments, const json_t *progress_token) {
    Server *server = reply->server;
    const Request *other;
    size_t count = 0;
    Error error;

    if (request_find(server, reply->id)) {
        reply_error(reply, RPC_INVALID_REQUEST, NULL, "a call with this id is under way");
        return;
    }
    Request *request = malloc(sizeof(Request));
    if (!request) {
        reply_error(reply, RPC_INTERNAL_ERROR, NULL, "out of memory");
        return;
    }
    *request = (Request){server, *reply, tool, json_incref((json_t *) arguments), .blocks = json_array()};
    TAILQ_INSERT_TAIL(&server->requests, request, link);
    TAILQ_FOREACH (other, &server->requests, link)
        count++;

    if (json_is_string(progress_token) || json_is_integer(progress_token)) {
        request->progress_token = json_incref((json_t *) progress_token);
        (void) timer_set(server->event, &request->ticker, TICK_USEC, on_tick, request);
    }
    if (count > REQUESTS_MAX)
        request_refuse(request, "%d calls are under way, which is the limit. Wait for one to end.", REQUESTS_MAX);
    else if (tool_check(tool, request->arguments, &error) < 0)
        request_refuse(request, "%s.", error.message);
    else
        requests_wake(server);
}
