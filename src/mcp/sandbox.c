#include "mcp/sandbox.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "base/timer.h"
#include "client/create.h"
#include "client/output.h"

#define STOP_PATIENCE (30 * USEC_PER_SEC)

/* A call that is under way, with its own copy of what it points to. */
typedef struct Pending {
    Sandbox *sandbox;
    Call call;
    uint64_t handle;
    char *text, *second_text, **argv;
    json_t *options;
    Retry retry;
    sd_event_source *timer;
    SandboxHandler *handler;
    void *userdata;
    TAILQ_ENTRY(Pending) link;
} Pending;

/* A start can wait for capacity and copy a large tree, so a thread does it. Until it is joined, the bus and all of this
 * are its alone. */
typedef struct Start {
    pthread_t thread;
    int wake, status;
    Error error;
    SandboxFacts facts;
} Start;

struct Sandbox {
    sd_event *event;
    const Arguments *arguments;
    sd_bus *bus;
    Task task;
    SandboxFacts facts;
    TAILQ_HEAD(, Pending) pending;

    Start start;
    sd_event_source *starting;
    SandboxHandler *on_started;
    void *userdata;
};

static void pending_free(Pending *pending) {
    if (!pending)
        return;
    TAILQ_REMOVE(&pending->sandbox->pending, pending, link);
    sd_event_source_disable_unref(pending->timer);
    json_decref(pending->options);
    strv_free(pending->argv);
    free(pending->text);
    free(pending->second_text);
    free(pending);
}
DEFINE_CLEANUP(Pending *, pending_free)

static void pending_end(Pending *pending, const json_t *results, const Error *failure) {
    if (pending->handler)
        pending->handler(pending->userdata, results, failure);
    pending_free(pending);
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *unused);

static int on_retry(sd_event_source *source, uint64_t now, void *userdata) {
    Pending *pending = userdata;
    Error error;

    if (task_call_async(&pending->sandbox->task, &pending->call, on_reply, pending, &error) < 0)
        pending_end(pending, NULL, &error);
    return 0;
}

static int on_reply(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    Pending *pending = userdata;
    json_auto_t *results = NULL;
    Error error;

    int r = client_read_reply(reply, &results, &error);
    bool again =
        r == -EDAEMON ? pending->call.repeatable || pending->call.identified : r < 0 && error.kind == ERROR_RESTARTING;
    uint64_t delay = again && sd_bus_is_open(pending->sandbox->bus) > 0 ? retry_delay(&pending->retry) : 0;
    if (delay == 0 || timer_set(pending->sandbox->event, &pending->timer, delay, on_retry, pending) < 0)
        pending_end(pending, results, r < 0 ? &error : NULL);
    return 0;
}

static int pending_copy(Pending *pending, const Call *call) {
    sd_id128_t id;

    pending->call = *call;
    if (call->handle) {
        pending->handle = *call->handle;
        pending->call.handle = &pending->handle;
    }
    STRV_FOREACH (word, call->argv)
        if (strv_append(&pending->argv, *word) < 0)
            return -ENOMEM;
    pending->call.argv = pending->argv;

    if ((call->text && !(pending->call.text = pending->text = strdup(call->text))) ||
        (call->second_text && !(pending->call.second_text = pending->second_text = strdup(call->second_text))) ||
        (call->options && !(pending->call.options = pending->options = json_copy((json_t *) call->options))))
        return -ENOMEM;
    if (call->identified && (sd_id128_randomize(&id) < 0 ||
                             json_object_set_new(pending->options, "RequestId", json_string(SD_ID128_TO_STRING(id)))))
        return -ENOMEM;
    return 0;
}

int sandbox_call(Sandbox *sandbox, const Call *call, SandboxHandler *handler, void *userdata, Error *error) {
    AUTO(pending_freep) Pending *pending = malloc(sizeof(Pending));
    if (!pending)
        return error_oom(error);

    *pending = (Pending){.sandbox = sandbox, .handler = handler, .userdata = userdata};
    TAILQ_INSERT_TAIL(&sandbox->pending, pending, link);
    if (pending_copy(pending, call) < 0)
        return error_oom(error);
    int r = task_call_async(&sandbox->task, &pending->call, on_reply, pending, error);
    if (r >= 0)
        pending = NULL;
    return r;
}

void sandbox_forget(Sandbox *sandbox, const void *userdata) {
    Pending *pending;

    TAILQ_FOREACH (pending, &sandbox->pending, link)
        if (pending->userdata == userdata)
            pending->handler = NULL;
}

static int on_removed(sd_bus_message *signal, void *userdata, sd_bus_error *unused) {
    Sandbox *sandbox = userdata;
    const char *id, *result;

    if (sd_bus_message_read(signal, "sos", &id, NULL, &result) < 0 || !streq(id, sandbox->task.id))
        return 0;
    for (TaskResult known = 0; known < RESULT_COUNT; known++)
        if (streq(result, task_result_name(known)))
            sandbox->facts.result = known;
    return 0;
}

/* Only for the words with which a later call is refused, so it may fail. */
static void watch_for_end(Sandbox *sandbox) {
    AUTO(buffer_done) Buffer match = {0};

    buffer_printf(&match, "type='signal',sender='%s',member='TaskRemoved',arg0='%s'", client_signal_sender(),
                  sandbox->task.id);
    if (!match.failed)
        (void) sd_bus_add_match(sandbox->bus, NULL, buffer_data(&match), on_removed, sandbox);
    if (!client_is_root())
        (void) task_call(&sandbox->task, &(Call){.member = "Subscribe", .repeatable = true}, NULL, &(Error){0});
}

/* Models write for bash, which an image may lack. */
static const char *choose_shell(const Task *task) {
    json_auto_t *options = json_pack("{sb}", "Follow", true);
    const Call call = {.member = "Stat", .text = "/bin/bash", .options = options, .repeatable = true};

    return task_call(task, &call, NULL, &(Error){0}) >= 0 ? "/bin/bash" : "/bin/sh";
}

static void stop_task(Sandbox *sandbox) {
    Error error;

    if (task_call(&sandbox->task, &(Call){.member = "Stop", .timeout = STOP_PATIENCE}, NULL, &error) < 0 &&
        !task_is_gone(&error))
        say("%s", error.message);
}

static int make_task(Sandbox *sandbox, SandboxFacts *facts, Error *error) {
    int r = client_connect(&sandbox->bus, error)
                ?: task_create(sandbox->bus, sandbox->arguments, true, &sandbox->task, error);
    if (r < 0)
        return r;

    /* It is still needed to stop the task after a signal has ended the loop. */
    (void) sd_bus_set_close_on_exit(sandbox->bus, false);
    watch_for_end(sandbox);
    facts->shell = choose_shell(&sandbox->task);
    r = task_copy_in(&sandbox->task, sandbox->arguments, error)
            ?: task_describe(&sandbox->task, &facts->description, error);
    if (r < 0)
        stop_task(sandbox);
    return r;
}

static void *run_start(void *userdata) {
    Sandbox *sandbox = userdata;

    sandbox->start.status = make_task(sandbox, &sandbox->start.facts, &sandbox->start.error);
    (void) eventfd_write(sandbox->start.wake, 1);
    return NULL;
}

static int on_start_over(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Sandbox *sandbox = userdata;
    Start *start = &sandbox->start;

    pthread_join(start->thread, NULL);
    sandbox->starting = sd_event_source_disable_unref(sandbox->starting);
    start->wake = fd_close(start->wake);

    int r = start->status;
    if (r >= 0 && (r = sd_bus_attach_event(sandbox->bus, sandbox->event, 0)) < 0)
        error_format_errno(&start->error, r, "cannot listen to the bus");
    if (r < 0) {
        json_decref(start->facts.description);
        sandbox->bus = sd_bus_close_unref(sandbox->bus);
        say("%s", start->error.message);
    } else {
        sandbox->facts = start->facts;
        say("started task %s", sandbox->task.id);
    }
    sandbox->on_started(sandbox->userdata, NULL, r < 0 ? &start->error : NULL);
    return 0;
}

int sandbox_start(Sandbox *sandbox, SandboxHandler *handler, void *userdata, Error *error) {
    Start *start = &sandbox->start;

    sandbox->on_started = handler;
    sandbox->userdata = userdata;
    *start = (Start){.wake = eventfd(0, EFD_CLOEXEC)};
    int r = start->wake < 0
                ? -errno
                : sd_event_add_io(sandbox->event, &sandbox->starting, start->wake, EPOLLIN, on_start_over, sandbox);
    if (r >= 0 && (r = -pthread_create(&start->thread, NULL, run_start, sandbox)) >= 0)
        return 0;

    sandbox->starting = sd_event_source_disable_unref(sandbox->starting);
    start->wake = fd_close(start->wake);
    return error_errno(error, r, "cannot start a thread");
}

Sandbox *sandbox_new(sd_event *event, const Arguments *arguments) {
    Sandbox *sandbox = calloc(1, sizeof(Sandbox));

    if (sandbox) {
        *sandbox = (Sandbox){.event = event, .arguments = arguments};
        TAILQ_INIT(&sandbox->pending);
    }
    return sandbox;
}

Sandbox *sandbox_free(Sandbox *sandbox) {
    if (!sandbox)
        return NULL;
    if (sandbox->bus)
        stop_task(sandbox);
    sd_bus_close_unref(sandbox->bus);
    TAILQ_FOREACH_SAFE (pending, &sandbox->pending, link)
        pending_free(pending);
    json_decref(sandbox->facts.description);
    free(sandbox);
    return NULL;
}

const SandboxFacts *sandbox_facts(const Sandbox *sandbox) {
    return &sandbox->facts;
}

bool sandbox_is_starting(const Sandbox *sandbox) {
    return sandbox->starting;
}
