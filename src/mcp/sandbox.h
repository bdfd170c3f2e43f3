#pragma once

/* The connection's one task, and calls to it that do not block. This is all of the server that touches the bus, so the
 * tests link another in its place. */

#include <systemd/sd-event.h>

#include "client/arguments.h"
#include "client/client.h"
#include "unit/ledger.h"

typedef struct Sandbox Sandbox;

typedef struct SandboxFacts {
    const char *shell;
    json_t *description; /* as task_describe() gave it at the start; NULL before that */
    TaskResult result;   /* once cordond has said that the task is gone */
} SandboxFacts;

/* Either the results or the failure is set. It is never called from within the function that it was given to. */
typedef void SandboxHandler(void *userdata, const json_t *results, const Error *failure);

Sandbox *sandbox_new(sd_event *event, const Arguments *arguments);
/* Stops the task, and waits until it is gone. Not while it is starting. */
Sandbox *sandbox_free(Sandbox *sandbox);
DEFINE_CLEANUP(Sandbox *, sandbox_free)

const SandboxFacts *sandbox_facts(const Sandbox *sandbox);
bool sandbox_is_starting(const Sandbox *sandbox);

/* Creates the task. After a failure there is none, and this can be tried again. */
int sandbox_start(Sandbox *sandbox, SandboxHandler *handler, void *userdata, Error *error);
/* Copies the call, and repeats it after a restart of cordond if it says so. The handler may be NULL. */
int sandbox_call(Sandbox *sandbox, const Call *call, SandboxHandler *handler, void *userdata, Error *error);
/* The calls with this userdata go on, but no handler hears of them. */
void sandbox_forget(Sandbox *sandbox, const void *userdata);
