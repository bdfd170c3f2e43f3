#pragma once

/* A server, and in the place of mcp/sandbox.c a sandbox whose calls the test answers. For one file of a program. */

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/base64.h"
#include "base/fd.h"
#include "mcp/server.h"
#include "trail/json.h"

#define RIG_OUTPUT_MAX 1024
#define RIG_START "CreateTask"

struct Sandbox {
    SandboxFacts facts;
    json_t *calls; /* that wait, oldest first */
    struct {
        SandboxHandler *handler;
        void *userdata;
    } waiters[1024];
    size_t answered;
    bool is_starting;
};

typedef struct Rig {
    Server server;
    Sandbox sandbox;
    int pipes[3]; /* the command's ends, from the last rig_attach() */
} Rig;

const SandboxFacts *sandbox_facts(const Sandbox *sandbox) {
    return &sandbox->facts;
}

bool sandbox_is_starting(const Sandbox *sandbox) {
    return sandbox->is_starting;
}

int sandbox_call(Sandbox *sandbox, const Call *call, SandboxHandler *handler, void *userdata, Error *error) {
    size_t count = json_array_size(sandbox->calls), slot = (sandbox->answered + count) % ELEMENTSOF(sandbox->waiters);

    if (count == ELEMENTSOF(sandbox->waiters))
        return error_set(error, ERROR_BUSY, "too many calls");
    sandbox->waiters[slot].handler = handler;
    sandbox->waiters[slot].userdata = userdata;
    /* This fails for a string that the bus would refuse. */
    if (json_array_append_new(sandbox->calls,
                              json_pack("{ss,ss*,ss*,ss*,si,so*}", "member", call->member, "text", call->text, "data",
                                        call->second_text, "command", call->argv ? call->argv[2] : NULL, "signal",
                                        call->signal, "options", json_deep_copy(call->options))) < 0)
        abort();
    return 0;
}

int sandbox_start(Sandbox *sandbox, SandboxHandler *handler, void *userdata, Error *error) {
    sandbox->is_starting = true;
    return sandbox_call(sandbox, &(Call){.member = RIG_START}, handler, userdata, error);
}

void sandbox_forget(Sandbox *sandbox, const void *userdata) {
    for (size_t i = 0; i < ELEMENTSOF(sandbox->waiters); i++)
        if (sandbox->waiters[i].userdata == userdata)
            sandbox->waiters[i].handler = NULL;
}

static inline void rig_init(Rig *rig) {
    *rig = (Rig){
        .server = {.sandbox = &rig->sandbox, .output_max = RIG_OUTPUT_MAX, .command_timeout = 2 * USEC_PER_MINUTE},
        .sandbox = {.facts.shell = "/bin/sh", .calls = json_array()},
        .pipes = {-1, -1, -1},
    };
    signal(SIGPIPE, SIG_IGN);
    if (sd_event_new(&rig->server.event) < 0 || server_init(&rig->server) < 0)
        abort();
}

static inline void rig_close_pipes(Rig *rig) {
    for (int i = 0; i < 3; i++)
        closep(&rig->pipes[i]);
}

static inline void rig_done(Rig *rig) {
    server_done(&rig->server);
    sd_event_unref(rig->server.event);
    json_decref(rig->sandbox.calls);
    json_decref(rig->sandbox.facts.description);
    rig_close_pipes(rig);
}

/* Runs the loop until it would sleep. */
static inline void rig_settle(Rig *rig) {
    while (sd_event_run(rig->server.event, 0) > 0)
        continue;
}

/* The oldest call that waits, or NULL. */
static inline const json_t *rig_call(Rig *rig) {
    rig_settle(rig);
    return json_array_get(rig->sandbox.calls, 0);
}

/* Answers it, and takes the results. */
static inline void rig_answer(Rig *rig, json_t *results, const Error *failure) {
    Sandbox *sandbox = &rig->sandbox;

    if (member_is(rig_call(rig), "member", RIG_START)) {
        sandbox->is_starting = false;
        if (!failure)
            sandbox->facts.description =
                json_pack("{si,si,si}", "runtime_max_usec", 60000000, "idle_timeout_usec", 5000000, "collect_usec", 0);
    }
    size_t slot = sandbox->answered++ % ELEMENTSOF(sandbox->waiters);
    json_array_remove(sandbox->calls, 0);
    if (sandbox->waiters[slot].handler)
        sandbox->waiters[slot].handler(sandbox->waiters[slot].userdata, results, failure);
    json_decref(results);
    rig_settle(rig);
}

static inline void rig_attach(Rig *rig) {
    int pairs[3][2];

    rig_close_pipes(rig);
    for (int i = 0; i < 3; i++) {
        if (pipe2(pairs[i], O_CLOEXEC) < 0)
            abort();
        rig->pipes[i] = pairs[i][i > 0];
    }
    rig_answer(rig, json_pack("[iii]", pairs[0][1], pairs[1][0], pairs[2][0]), NULL);
}

/* Answers a ReadFile from these contents. */
static inline void rig_read(Rig *rig, const char *data, size_t size) {
    AUTO(buffer_done) Buffer encoded = {0};
    const json_t *options = json_object_get(rig_call(rig), "options");
    size_t offset = MIN(member_number(options, "Offset"), size);
    size_t length = MIN(member_number(options, "Length"), size - offset);

    base64_encode(&encoded, data + offset, length);
    rig_answer(rig,
               json_pack("[s{sI,sb}]", buffer_data(&encoded), "bytes", (json_int_t) length, "truncated",
                         offset + length < size),
               NULL);
}

/* Takes the server's next line. NULL if there is none, or if it is not JSON. */
static inline json_t *rig_receive(Rig *rig) {
    Buffer *out = &rig->server.out;

    rig_settle(rig);
    size_t length = strcspn(buffer_data(out), "\n");
    json_t *message = length < out->size ? json_loadb(buffer_data(out), length, JSON_ALLOW_NUL, NULL) : NULL;
    if (message)
        buffer_consume(out, length + 1);
    return message;
}
