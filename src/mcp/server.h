#pragma once

/* The Model Context Protocol for one client: bytes go in through server_feed(), and come out in `out`. server.c has the
 * lines and the JSON-RPC, method.c the protocol's methods, and request.c the life of a tool call. */

#include "base/buffer.h"
#include "mcp/sandbox.h"

#define LINE_SIZE_MAX (16 * MIB)
#define BATCH_MAX 128

typedef enum Revision {
    REVISION_NONE,
    REVISION_2024_11_05,
    REVISION_2025_03_26, /* annotations, and words in progress; the last with batches */
    REVISION_2025_06_18, /* structured content, and titles */
    REVISION_2025_11_25, /* the last with initialize */
    REVISION_2026_07_28, /* each request names it */
    REVISION_COUNT,
} Revision;

typedef enum RpcCode {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_NO_SUCH_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_UNSUPPORTED_VERSION = -32022,
} RpcCode;

typedef struct Batch Batch;
typedef struct Process Process;
typedef struct Request Request;

typedef struct Server {
    sd_event *event;
    Sandbox *sandbox;
    size_t output_max;
    uint64_t command_timeout;

    Buffer line, out; /* `out.failed` is fatal */
    bool line_is_too_long;
    Revision revision; /* that initialize settled */

    TAILQ_HEAD(, Request) requests;
    sd_event_source *scheduler;
    TAILQ_HEAD(, Process) processes;
} Server;

/* The first four members are the caller's to set. */
int server_init(Server *server);
void server_done(Server *server);
void server_feed(Server *server, const char *data, size_t size);

/* Where the answer to a request goes. One of the three functions is called once; they take the JSON that they get. */
typedef struct Reply {
    Server *server;
    json_t *id;
    Batch *batch;
    Revision revision;
} Reply;

void reply_result(Reply *reply, json_t *result);
void reply_error(Reply *reply, RpcCode code, json_t *data, const char *format, ...) PRINTF(4, 5);
void reply_nothing(Reply *reply);

void server_notify(Server *server, const char *method, json_t *params);
json_t *server_identity(void);

/* In method.c. */
void method_call(Reply *reply, const char *name, const json_t *params);
void method_notice(Server *server, const char *name, const json_t *params);
