#include "mcp/process.h"

#include <signal.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"
#include "mcp/request.h"

#define COMMAND_SHOWN_MAX 200

static void close_input(Process *process) {
    process->pipes[0] = sd_event_source_disable_unref(process->pipes[0]);
    process->input_ends = true;
    buffer_done(&process->input);
}

void process_free(Process *process) {
    sandbox_forget(process->server->sandbox, process);
    TAILQ_REMOVE(&process->server->processes, process, link);
    close_input(process);
    for (int i = 0; i < 2; i++) {
        sd_event_source_disable_unref(process->pipes[i + 1]);
        capture_done(&process->output[i]);
    }
    json_decref(process->details);
    free(process->command);
    free(process);
}

void process_signal(Process *process, int signal) {
    const Call call = {.member = "Signal", .handle = &process->handle, .signal = signal, .repeatable = true};

    /* What it fails for also ends the process. */
    (void) sandbox_call(process->server->sandbox, &call, NULL, NULL, &(Error){0});
}

void process_abandon(Process *process) {
    process->abandoned = true;
    if (process->state == PROCESS_RUNNING)
        process_signal(process, SIGKILL);
    else if (process->state == PROCESS_DONE)
        process_free(process);
}

static void finish(Process *process, const json_t *details, const Error *failure) {
    /* No one would ever read its output. */
    if (process->state == PROCESS_STARTING && process->handle > 0)
        process_signal(process, SIGKILL);

    process->state = PROCESS_DONE;
    process->details = failure ? NULL : json_incref((json_t *) details);
    process->failure = failure ? *failure : (Error){ERROR_FAILED, "cordond gave no status"};
    close_input(process);
    for (int i = 1; i < 3; i++)
        process->pipes[i] = sd_event_source_disable_unref(process->pipes[i]);
    if (process->abandoned)
        process_free(process);
    else
        requests_wake(process->server);
}

static void call(Process *process, const char *member, const json_t *options, SandboxHandler *handler) {
    const Call call = {.member = member, .handle = &process->handle, .options = options, .repeatable = true};
    Error error;

    if (sandbox_call(process->server->sandbox, &call, handler, process, &error) < 0)
        finish(process, NULL, &error);
}

static void on_waited(void *userdata, const json_t *results, const Error *failure) {
    finish(userdata, json_array_get(results, 1), failure);
}

static int on_output(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static char data[64 * KIB];
    Process *process = userdata;
    int stream = source == process->pipes[1] ? 1 : 2;

    ssize_t n = read(fd, data, sizeof(data));
    if (n > 0) {
        capture_add(&process->output[stream - 1], data, (size_t) n);
        requests_wake(process->server);
    }
    if (n > 0 || (n < 0 && errno == EAGAIN))
        return 0;

    process->pipes[stream] = sd_event_source_disable_unref(source);
    if (!process->pipes[1] && !process->pipes[2]) {
        json_auto_t *options = json_object();

        process->state = PROCESS_EXITING;
        call(process, "Wait", options, on_waited);
    }
    return 0;
}

static int on_input(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Process *process = userdata;

    ssize_t n = write(fd, buffer_data(&process->input), process->input.size);
    if (n > 0)
        buffer_consume(&process->input, (size_t) n);
    if ((n < 0 && errno != EAGAIN) || (process->input.size == 0 && process->input_ends))
        close_input(process);
    else if (process->input.size == 0)
        (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return 0;
}

int process_write(Process *process, const char *data, size_t size, bool ends, Error *error) {
    if (process->input_ends && size > 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the input of the process is closed");
    if (process->input.size + size > INPUT_MAX)
        return error_set(error, ERROR_BUSY, "the process has not read its earlier input, and at most 16M can wait");

    buffer_append(&process->input, data, size);
    process->input_ends |= ends;
    if (process->pipes[0])
        (void) sd_event_source_set_enabled(process->pipes[0], SD_EVENT_ON);
    return process->input.failed ? error_oom(error) : 0;
}

static void on_attached(void *userdata, const json_t *results, const Error *failure) {
    Process *process = userdata;
    Error error;
    int r = 0;

    for (size_t i = 0; i < 3 && !failure; i++) {
        const json_t *number = json_array_get(results, i);
        AUTO_CLOSE int fd = json_is_integer(number) ? (int) json_integer_value(number) : -1;

        if (r >= 0 && (r = fd_set_nonblocking(fd)) >= 0)
            r = sd_event_add_io(process->server->event, &process->pipes[i], fd, i == 0 ? EPOLLOUT : EPOLLIN,
                                i == 0 ? on_input : on_output, process);
        if (r >= 0)
            (void) sd_event_source_set_io_fd_own(process->pipes[i], TAKE_FD(fd) >= 0);
    }
    if (r < 0)
        error_format_errno(&error, r, "cannot use the pipes of the command");
    if (failure || r < 0) {
        finish(process, NULL, failure ?: &error);
        return;
    }

    process->state = PROCESS_RUNNING;
    if (process->abandoned)
        process_signal(process, SIGKILL);
    requests_wake(process->server);
}

static void on_spawned(void *userdata, const json_t *results, const Error *failure) {
    Process *process = userdata;

    process->handle = (uint64_t) json_integer_value(json_array_get(results, 0));
    if (failure)
        finish(process, NULL, failure);
    else
        call(process, "Attach", NULL, on_attached);
}

int process_start(Server *server, const char *command, const json_t *options, Process **ret, Error *error) {
    const char *argv[] = {sandbox_facts(server->sandbox)->shell, "-c", command, NULL};
    size_t keep = server->output_max / 2, shown = strnlen(command, COMMAND_SHOWN_MAX);

    Process *process = malloc(sizeof(Process));
    if (!process)
        return error_oom(error);
    *process = (Process){
        .server = server,
        .command = strndup(command, shown - text_incomplete_tail(command, shown)),
        .output = {{.keep = keep}, {.keep = keep}},
    };
    TAILQ_INSERT_TAIL(&server->processes, process, link);

    const Call call = {.member = "Spawn", .argv = (char *const *) argv, .options = options, .identified = true};
    int r = process->command ? sandbox_call(server->sandbox, &call, on_spawned, process, error) : error_oom(error);
    if (r < 0)
        process_free(process);
    else
        *ret = process;
    return r;
}
