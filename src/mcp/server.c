#include "mcp/server.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "config.h"
#include "mcp/process.h"
#include "mcp/request.h"
#include "trail/json.h"

/* The answers go out together, when the last is there. */
struct Batch {
    json_t *answers;
    size_t awaited;
};

static int append_json(const char *data, size_t size, void *userdata) {
    buffer_append(userdata, data, size);
    return 0;
}

static void send_message(Server *server, json_t *message) {
    if (json_dump_callback(message, append_json, &server->out, JSON_COMPACT) < 0)
        server->out.failed = true;
    buffer_append(&server->out, "\n", 1);
    json_decref(message);
}

void server_notify(Server *server, const char *method, json_t *params) {
    send_message(server, json_pack("{ss,ss,so}", "jsonrpc", "2.0", "method", method, "params", params));
}

json_t *server_identity(void) {
    return json_pack("{ss,ss}", "name", "cordon", "version", CORDON_VERSION);
}

void reply_nothing(Reply *reply) {
    Batch *batch = reply->batch;

    json_decref(reply->id);
    if (batch && --batch->awaited == 0) {
        if (json_array_size(batch->answers) > 0)
            send_message(reply->server, json_incref(batch->answers));
        json_decref(batch->answers);
        free(batch);
    }
    reply->id = NULL;
    reply->batch = NULL;
}

static void reply_with(Reply *reply, const char *key, json_t *value) {
    json_t *message = json_pack("{ss,sO?,so}", "jsonrpc", "2.0", "id", reply->id, key, value);

    if (!reply->batch)
        send_message(reply->server, message);
    else if (json_array_append_new(reply->batch->answers, message) < 0)
        reply->server->out.failed = true;
    reply_nothing(reply);
}

void reply_result(Reply *reply, json_t *result) {
    if (reply->revision >= REVISION_2026_07_28 &&
        json_object_update_new(result, json_pack("{ss,s{so}}", "resultType", "complete", "_meta",
                                                 "io.modelcontextprotocol/serverInfo", server_identity())) < 0)
        reply->server->out.failed = true;
    reply_with(reply, "result", result);
}

void reply_error(Reply *reply, RpcCode code, json_t *data, const char *format, ...) {
    char message[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    reply_with(reply, "error", json_pack("{si,so,so*}", "code", code, "message", json_text(message), "data", data));
}

static void receive_one(Server *server, const json_t *message, Batch *batch) {
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    const json_t *method = json_object_get(message, "method");
    Reply reply = {server, json_is_string(id) || json_is_integer(id) ? json_incref(id) : NULL, batch};

    if (batch)
        batch->awaited++;
    /* We ask nothing, and to answer an answer could go on for ever. */
    if (!method && (json_object_get(message, "result") || json_object_get(message, "error")))
        reply_nothing(&reply);
    else if (!member_is(message, "jsonrpc", "2.0") || !json_is_string(method))
        reply_error(&reply, RPC_INVALID_REQUEST, NULL, "a request is an object with \"jsonrpc\":\"2.0\" and a method");
    else if (!id) {
        method_notice(server, json_string_value(method), params);
        reply_nothing(&reply);
    } else if (!reply.id)
        reply_error(&reply, RPC_INVALID_REQUEST, NULL, "an id is a string or an integer");
    else if (params && !json_is_object(params) && !json_is_null(params))
        reply_error(&reply, RPC_INVALID_PARAMS, NULL, "params is not an object");
    else
        method_call(&reply, json_string_value(method), params);
}

static void receive_batch(Server *server, const json_t *messages) {
    Reply whole = {server};

    if (server->revision == REVISION_NONE || server->revision > REVISION_2025_03_26)
        reply_error(&whole, RPC_INVALID_REQUEST, NULL, "a batch needs initialize, with a version up to 2025-03-26");
    else if (json_array_size(messages) == 0 || json_array_size(messages) > BATCH_MAX)
        reply_error(&whole, RPC_INVALID_REQUEST, NULL, "a batch has 1 to %d messages", BATCH_MAX);
    else if (!(whole.batch = malloc(sizeof(Batch))))
        server->out.failed = true;
    else {
        *whole.batch = (Batch){json_array(), 1};
        for (size_t i = 0; i < json_array_size(messages); i++)
            receive_one(server, json_array_get(messages, i), whole.batch);
        reply_nothing(&whole);
    }
}

static bool is_surrogate(const char *text, const char *second_digits) {
    return text[0] == '\\' && text[1] == 'u' && tolower((unsigned char) text[2]) == 'd' && text[3] &&
           strchr(second_digits, text[3]) && isxdigit((unsigned char) text[4]) && isxdigit((unsigned char) text[5]);
}

/* JavaScript writes half of a surrogate pair where a string was cut. jansson would refuse the whole message, and with
 * no id to answer, the client would wait in vain. */
static void replace_lone_surrogates(char *text) {
    static const char high[] = "89abAB", low[] = "cdefCDEF";

    for (; (text = strchr(text, '\\')) && text[1]; text += 2)
        if (is_surrogate(text, high) && is_surrogate(text + 6, low))
            text += 6;
        else if (is_surrogate(text, high) || is_surrogate(text, low))
            for (size_t i = 0; i < 4; i++)
                text[2 + i] = "fffd"[i];
}

static void receive_line(Server *server, Buffer *line) {
    json_error_t failure;

    if (strspn(buffer_data(line), WHITESPACE) == line->size)
        return;
    replace_lone_surrogates(line->memory + line->start);

    json_auto_t *message = json_loadb(buffer_data(line), line->size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &failure);
    if (!message)
        reply_error(&(Reply){server}, RPC_PARSE_ERROR, NULL, "not JSON, at byte %d: %s", failure.position,
                    failure.text);
    else if (json_is_array(message))
        receive_batch(server, message);
    else
        receive_one(server, message, NULL);
}

void server_feed(Server *server, const char *data, size_t size) {
    for (const char *end = data + size, *stop; data < end; data = stop + (stop < end)) {
        stop = memchr(data, '\n', (size_t) (end - data)) ?: end;

        server->line_is_too_long |= server->line.size + (size_t) (stop - data) > LINE_SIZE_MAX;
        if (!server->line_is_too_long)
            buffer_append(&server->line, data, (size_t) (stop - data));
        if (stop == end)
            break;

        if (server->line_is_too_long || server->line.failed)
            reply_error(&(Reply){server}, RPC_INVALID_REQUEST, NULL, "the message is longer than the limit of 16M");
        else
            receive_line(server, &server->line);
        buffer_done(&server->line);
        server->line_is_too_long = false;
    }
}

int server_init(Server *server) {
    TAILQ_INIT(&server->requests);
    TAILQ_INIT(&server->processes);
    return requests_init(server);
}

void server_done(Server *server) {
    requests_abort(server);
    TAILQ_FOREACH_SAFE (process, &server->processes, link)
        process_free(process);
    server->scheduler = sd_event_source_disable_unref(server->scheduler);
    buffer_done(&server->line);
    buffer_done(&server->out);
}
