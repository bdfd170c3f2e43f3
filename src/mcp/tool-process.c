/* The tools that run commands. */

#include <inttypes.h>
#include <limits.h>
#include <signal.h>

#include "base/quantity.h"
#include "base/text.h"
#include "mcp/advice.h"
#include "mcp/process.h"
#include "mcp/tool.h"
#include "policy/name.h"
#include "trail/json.h"
#include "wire/protocol.h"

/* Of those that the model started in the background, running or not. */
#define PROCESSES_MAX 64
#define WAIT_USEC USEC_PER_SEC
#define STOP_GRACE_USEC (3 * USEC_PER_SEC)
#define KILL_PATIENCE_USEC (10 * USEC_PER_SEC)

static json_t *outcome_schema(void) {
    static const char *const members[][3] = {
        {"running", "boolean", "Whether it has yet to exit."},
        {"process", "integer", "Its number, if it was started in the background."},
        {"status", "integer", "The exit status: 128+N after signal N, and 124 after a time limit."},
        {"stdout", "string", "What it has printed since the last call."},
        {"stderr", "string", "Likewise."},
        {"cut_bytes", "integer", "How much of the output is left out."},
        {"limit", "string", "The limit that it ran into."},
        {"message", "string", "How it ended, what the sandbox stopped, and what to do about it."},
    };
    json_t *properties = json_object();

    for (size_t i = 0; i < ELEMENTSOF(members); i++)
        (void) json_object_set_new(properties, members[i][0],
                                   json_pack("{ss,ss}", "type", members[i][1], "description", members[i][2]));
    return json_pack("{ss,so,s[sssss]}", "type", "object", "properties", properties, "required", "running", "stdout",
                     "stderr", "cut_bytes", "message");
}

static void describe_state(const Process *process, Buffer *text) {
    uint64_t signal = member_count(process->details, "signal", 0);

    if (process->state != PROCESS_DONE)
        buffer_append_string(text, "is running");
    else if (!process->details)
        buffer_append_string(text, "gave no status");
    else
        buffer_printf(text, "exited with status %" PRIu64, member_number(process->details, "status"));
    if (signal > 0)
        buffer_printf(text, " (signal %" PRIu64 ", %s)", signal, strsignal((int) signal));
}

static void write_message(Process *process, const json_t *details, uint64_t cut, Buffer *text) {
    const SandboxFacts *facts = sandbox_facts(process->server->sandbox);

    if (process->listed)
        buffer_printf(text, "Process %" PRIu64 " ", process->handle);
    else
        buffer_append_string(text, "The command ");
    describe_state(process, text);
    buffer_append_string(text, ".\n");

    if (process->state == PROCESS_DONE && !details)
        advise_on_failure(facts, &process->failure, text);
    advise_on_outcome(facts, details, text);
    advise_on_blocked(details, process->blocked_told, text);
    process->blocked_told = MAX(process->blocked_told, json_array_size(json_object_get(details, "blocked")));
    if (cut > 0)
        buffer_printf(text,
                      "%" PRIu64 " bytes are cut from the middle of the output. To see them, send it to a file and "
                      "use grep or read_file.\n",
                      cut);
}

/* Our own words come first, where the command cannot have put them. */
static void report(Request *request, const json_t *details) {
    AUTO(buffer_done) Buffer out = {0}, err = {0};
    Process *process = request->process;
    bool done = process->state == PROCESS_DONE;
    size_t most = request->server->output_max;
    Buffer *text = &request->text;

    size_t for_errors = most - MIN(process->output[0].data.size, most / 2);
    uint64_t cut = capture_take(&process->output[1], for_errors, done, &err);
    cut += capture_take(&process->output[0], most - MIN(err.size, for_errors), done, &out);
    write_message(process, details, cut, text);

    request->structured = json_pack("{sb,so*,sO*,ss,ss,sI,sO*,ss}", "running", !done, "process",
                                    process->listed ? json_quantity(process->handle) : NULL, "status",
                                    done ? json_object_get(details, "status") : NULL, "stdout", buffer_data(&out),
                                    "stderr", buffer_data(&err), "cut_bytes", (json_int_t) cut, "limit",
                                    json_object_get(details, "limit"), "message", buffer_data(text));
    if (out.size > 0)
        buffer_printf(text, "--- stdout ---\n%s", buffer_data(&out));
    if (err.size > 0)
        buffer_printf(text, "%s--- stderr ---\n%s", out.size > 0 && buffer_data(&out)[out.size - 1] != '\n' ? "\n" : "",
                      buffer_data(&err));
    text->failed |= out.failed || err.failed || !request->structured;
    request->is_error = done && (!details || (!process->listed && member_number(details, "status") != 0));
    request_finish(request);
}

/* A process that is still there is the model's to look after from now on. */
static void report_background(Request *request, const json_t *results) {
    Process *process = request->process;

    process->listed = true;
    request->owns_process = false;
    report(request, process->state == PROCESS_DONE ? process->details : json_array_get(results, 1));
}

/* Output aside, one that failed has only its cause to tell. */
static bool fail_if_silent(Request *request) {
    const Process *process = request->process;

    if (process->state != PROCESS_DONE || process->details ||
        process->output[0].data.size + process->output[1].data.size > 0)
        return false;
    request_fail(request, &process->failure);
    return true;
}

static void watch_command(Request *request) {
    if (request->process->state == PROCESS_DONE && !fail_if_silent(request))
        report(request, request->process->details);
}

static void watch_background(Request *request) {
    const char *until = argument_text(request, "until", NULL);
    const Process *process = request->process;

    if (fail_if_silent(request))
        return;
    if (process->state == PROCESS_DONE)
        report_background(request, NULL);
    else if (process->state == PROCESS_RUNNING &&
             (request->is_due || (until && (capture_contains(&process->output[0], until) ||
                                            capture_contains(&process->output[1], until))))) {
        /* For what has been blocked so far. */
        request->watch = NULL;
        request_call(request, (Call){.member = "Wait", .handle = &process->handle, .repeatable = true},
                     json_pack("{si}", "WaitSec", 0), report_background);
    }
}

static void wait_in_background(Request *request) {
    uint64_t fallback = argument_text(request, "until", NULL) ? 30 * USEC_PER_SEC : WAIT_USEC;

    request_watch(request, watch_background, argument_usec(request, "wait_seconds", fallback));
}

static int start(Request *request, uint64_t timeout, Error *error) {
    json_auto_t *options =
        json_pack("{sb,sb,ss*,ss*}", "Lossless", true, "Terminal", argument_flag(request, "terminal"),
                  "WorkingDirectory", argument_text(request, "cwd", NULL), "TimeoutSec",
                  timeout == UNLIMITED ? NULL : quantity_format(QUANTITY_TIME, timeout).text);
    const char *name;
    json_t *value;

    json_object_foreach(json_object_get(request->arguments, "env"), name, value) {
        AUTO(buffer_done) Buffer variable = {0};

        buffer_printf(&variable, "%s=%s", name, json_string_value(value));
        if (variable.failed || options_append(options, "Environment", buffer_data(&variable)) < 0)
            return error_oom(error);
    }
    int r = options ? process_start(request->server, argument_text(request, "command", ""), options, &request->process,
                                    error)
                    : error_oom(error);
    request->owns_process = r >= 0;
    return r;
}

static int feed(Request *request, const char *argument, bool ends, Error *error) {
    return process_write(request->process, argument_text(request, argument, ""),
                         json_string_length(json_object_get(request->arguments, argument)), ends, error);
}

static void run_exec(Request *request) {
    Error error;

    if (start(request, argument_usec(request, "timeout_seconds", request->server->command_timeout), &error) < 0 ||
        feed(request, "stdin", true, &error) < 0)
        request_fail(request, &error);
    else
        request_watch(request, watch_command, UNLIMITED);
}

static bool is_watched(const Process *process) {
    const Request *request;

    TAILQ_FOREACH (request, &process->server->requests, link)
        if (request->process == process)
            return true;
    return false;
}

/* Forgets the oldest that has exited, if need be. */
static bool make_room(Server *server) {
    Process *process, *oldest = NULL;
    const Request *request;
    size_t count = 0;

    TAILQ_FOREACH (request, &server->requests, link)
        count += request->owns_process && request->watch != watch_command;
    TAILQ_FOREACH (process, &server->processes, link) {
        count += process->listed;
        if (!oldest && process->listed && process->state == PROCESS_DONE && !is_watched(process))
            oldest = process;
    }
    if (count >= PROCESSES_MAX && oldest)
        process_free(oldest);
    return count < PROCESSES_MAX || oldest;
}

static void run_start(Request *request) {
    Error error;

    if (!make_room(request->server))
        request_refuse(request, "%d processes are running in the background, which is the limit. Stop one first.",
                       PROCESSES_MAX);
    else if (start(request, UNLIMITED, &error) < 0)
        request_fail(request, &error);
    else
        wait_in_background(request);
}

/* Answers the request if there is none. */
static bool find_process(Request *request) {
    uint64_t number = argument_count(request, "process", 0);

    TAILQ_FOREACH (request->process, &request->server->processes, link)
        if (request->process->listed && request->process->handle == number)
            return true;
    request_refuse(request, "There is no process %" PRIu64 ". list_processes gives the numbers.", number);
    return false;
}

static void run_read(Request *request) {
    if (find_process(request))
        wait_in_background(request);
}

static void run_write(Request *request) {
    Error error;

    if (!find_process(request))
        return;
    if (request->process->state != PROCESS_RUNNING)
        request_refuse(request, "The process has exited. read_process gives its status and the rest of its output.");
    else if (feed(request, "input", argument_flag(request, "close"), &error) < 0)
        request_fail(request, &error);
    else
        wait_in_background(request);
}

static void watch_stopping(Request *request) {
    if (request->process->state == PROCESS_DONE)
        watch_background(request);
    else if (request->is_due) {
        process_signal(request->process, SIGKILL);
        request_watch(request, watch_background, KILL_PATIENCE_USEC);
    }
}

static void run_stop(Request *request) {
    const char *name = argument_text(request, "signal", "TERM");

    if (!find_process(request))
        return;
    for (int signal = 1; signal <= SIGTERM && request->process->state == PROCESS_RUNNING; signal++)
        if (streq(sigabbrev_np(signal), name))
            process_signal(request->process, signal);
    request_watch(request, watch_stopping, STOP_GRACE_USEC);
}

static void run_list(Request *request) {
    const Process *process;

    TAILQ_FOREACH (process, &request->server->processes, link) {
        if (!process->listed)
            continue;
        buffer_printf(&request->text, "Process %" PRIu64 " ", process->handle);
        describe_state(process, &request->text);
        buffer_append_string(&request->text, ": ");
        text_append_escaped(&request->text, process->command, strlen(process->command));
        buffer_append_string(&request->text, "\n");
    }
    if (request->text.size == 0)
        buffer_append_string(&request->text, "No process has been started in the background.");
    request_finish(request);
}

/* clang-format off */
#define COMMAND \
    {"command", PARAMETER_TEXT, "A command line for bash, or for sh if the sandbox has no bash.", true, \
     .maximum = ARGUMENT_SIZE_MAX}, \
    {"cwd", PARAMETER_TEXT, "The working directory; by default /workspace.", .maximum = PATH_MAX - 1}, \
    {"env", PARAMETER_VARIABLES, "More environment variables."}
#define NUMBER {"process", PARAMETER_INTEGER, "The number that start_process gave.", true, 1, 1e15}
#define WAIT \
    {"wait_seconds", PARAMETER_NUMBER, "The longest to wait for it to exit; by default 1, or 30 with until.", \
     .maximum = 86400}, \
    {"until", PARAMETER_TEXT, "Also return as soon as the new output has this text.", .maximum = 256}
#define RUNS (TOOL_DESTROYS | TOOL_REACHES_OUT)

const Tool process_tools[] = {
    {"exec", "Run a command", run_exec, RUNS,
     "Run a shell command in the sandbox, wait for it, and return its exit status and output. Each call has a new "
     "shell: files last, but cd and export do not. Long output is cut in the middle. For a server, or anything else "
     "that runs long, use start_process.",
     {COMMAND,
      {"stdin", PARAMETER_DATA, "Its whole input; by default none."},
      {"timeout_seconds", PARAMETER_NUMBER, "Kill it after this long; by default 120, unless the user chose otherwise.",
       false, 0.001, 1e7}},
     outcome_schema},
    {"start_process", "Start a background process", run_start, RUNS,
     "Start a shell command in the background, and return its number and its first output. Do not end it with &. It "
     "runs until it exits or is stopped, and its input stays open. Other commands reach its ports on localhost.",
     {COMMAND,
      {"terminal", PARAMETER_BOOLEAN, "Run it on a terminal, for a program that prompts or that buffers its output."},
      WAIT},
     outcome_schema},
    {"read_process", "Read a process's output", run_read, TOOL_READS_ONLY,
     "Return what a background process has printed since the last call, and its status if it has exited.",
     {NUMBER, WAIT}, outcome_schema},
    {"write_process", "Write to a process", run_write, RUNS,
     "Send input to a background process, then return its new output as read_process does.",
     {NUMBER,
      {"input", PARAMETER_DATA, "The text, as it is: end a line with a newline."},
      {"close", PARAMETER_BOOLEAN, "End its input after that."},
      WAIT},
     outcome_schema},
    {"stop_process", "Stop a process", run_stop, TOOL_DESTROYS | TOOL_IDEMPOTENT,
     "Signal a background process and its process group, kill them if it still runs 3 seconds later, and return its "
     "status and the rest of its output.",
     {NUMBER, {"signal", PARAMETER_CHOICE, "The first signal; by default TERM.", .choices = {"TERM", "INT", "HUP", "KILL"}}},
     outcome_schema},
    {"list_processes", "List the processes", run_list, TOOL_READS_ONLY,
     "List the processes that start_process started, running or not."},
    {0},
};
/* clang-format on */
