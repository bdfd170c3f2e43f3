/* The pumps move the streams. This thread waits for the command's end and passes signals on, so neither depends on
 * how fast the caller reads. */

#include "ctl/command.h"

#include <signal.h>
#include <time.h>

#include "base/text.h"
#include "client/output.h"
#include "ctl/pump.h"
#include "ctl/terminal.h"

#define FOREGROUND_POLL (200 * USEC_PER_MSEC)
/* A short command is over before it would be worth listening for a hold. */
#define LISTEN_DELAY (200 * USEC_PER_MSEC)
#define STALL_PATIENCE (2 * USEC_PER_SEC)

typedef struct Command {
    const Task *task;
    Job job;
    sd_event *event;
    Retry retry;
    bool interrupted; /* the caller sent a signal that asks for an end */
    bool ended, drained, held;
    uint64_t progress;
    int result; /* the status, or a negative errno */
    sd_bus_slot *changes;
    json_t *details;
    Error *error;
} Command;

static void command_done(Command *command) {
    terminal_restore();
    job_done(&command->job);
    sd_bus_slot_unref(command->changes);
    sd_bus_detach_event(command->task->bus);
    sd_event_unref(command->event);
}

static int command_later(Command *command, uint64_t delay, sd_event_time_handler_t handler) {
    int r = sd_event_add_time_relative(command->event, NULL, CLOCK_MONOTONIC, delay, USEC_PER_MSEC, handler, command);

    if (r < 0) {
        command->result = error_errno(command->error, r, "cannot set a timer");
        sd_event_exit(command->event, 0);
    }
    return 0;
}

static int command_settle(Command *command) {
    return command->ended && command->drained ? sd_event_exit(command->event, 0) : 0;
}

static int on_drained(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Command *command = userdata;

    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    command->drained = true;
    return command_settle(command);
}

static int on_stall_check(sd_event_source *source, uint64_t now, void *userdata) {
    Command *command = userdata;

    if (command->progress == pumps_progress())
        return sd_event_exit(command->event, 0);
    command->progress = pumps_progress();
    return command_later(command, STALL_PATIENCE, on_stall_check);
}

static int command_end(Command *command, int result) {
    command->ended = true;
    command->result = result;
    pumps_stop_input();

    /* A local command that is killed does not wait for its reader either. */
    if (result < 0 || (command->interrupted && json_object_get(command->details, "signal"))) {
        command->progress = pumps_progress();
        command_later(command, STALL_PATIENCE, on_stall_check);
    }
    return command_settle(command);
}

/* The command would otherwise just seem to hang. */
static int on_properties(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
    json_auto_t *values = NULL;
    Command *command = userdata;

    if (client_read_reply(message, &values, &(Error){0}) < 0)
        return 0;

    bool held =
        json_is_true(sd_bus_message_is_signal(message, NULL, NULL) ? json_object_get(json_array_get(values, 1), "Held")
                                                                   : json_array_get(values, 0));
    if (held && !command->held)
        say("task %s is frozen and held because of a blocked connection; see \"cordonctl audit --denied %s\"",
            command->task->id, command->task->id);
    command->held = held;
    return 0;
}

static int on_listen_due(sd_event_source *source, uint64_t now, void *userdata) {
    const Call get = {"org.freedesktop.DBus.Properties", "Get", .text = TASK_INTERFACE, .second_text = "Held"};
    Command *command = userdata;
    Error error;

    if (!command->changes)
        (void) sd_bus_match_signal_async(command->task->bus, &command->changes, client_signal_sender(),
                                         command->task->path, get.interface, "PropertiesChanged", on_properties, NULL,
                                         command);
    if (!client_is_root())
        (void) task_call_async(command->task, &(Call){.member = "Subscribe"}, NULL, NULL, &error);
    (void) task_call_async(command->task, &get, on_properties, command, &error);
    return 0;
}

static int on_wait_due(sd_event_source *source, uint64_t now, void *userdata);

static int on_waited(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
    json_auto_t *reply = NULL;
    Command *command = userdata;
    uint64_t delay;

    int r = client_read_reply(message, &reply, command->error);
    if ((r == -EDAEMON || (r < 0 && command->error->kind == ERROR_BUSY)) && sd_bus_is_open(command->task->bus) > 0 &&
        (delay = retry_delay(&command->retry)) > 0)
        return command_later(command, delay, on_wait_due);
    if (r < 0 && task_is_gone(command->error))
        error_format(command->error, command->error->kind,
                     "task %s vanished while the command ran; see \"cordonctl status %s\"", command->task->id,
                     command->task->id);
    if (r < 0)
        return command_end(command, r);

    json_object_update(command->details, json_array_get(reply, 1));
    json_int_t status = json_integer_value(json_array_get(reply, 0));
    return command_end(command, status >= 0 && status <= 255 ? (int) status : EXIT_CORDON);
}

static int on_wait_due(sd_event_source *source, uint64_t now, void *userdata) {
    json_auto_t *options = json_object();
    Command *command = userdata;

    command_later(command, LISTEN_DELAY, on_listen_due);
    int r =
        task_call_async(command->task, &(Call){.member = "Wait", .handle = &command->job.handle, .options = options},
                        on_waited, command, command->error);
    return r < 0 ? command_end(command, r) : 0;
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    Command *command = userdata;
    int number = (int) info->ssi_signo;
    bool asks_for_end = number != SIGUSR1 && number != SIGUSR2;

    if (command->ended && asks_for_end) {
        /* Only output is left, and the caller will not have it. */
        command->result = command->result < 0 ? command->result : 128 + number;
        return sd_event_exit(command->event, 0);
    }
    command->interrupted |= asks_for_end;
    sd_bus_call_method_async(command->task->bus, NULL, BUS_NAME, command->task->path, TASK_INTERFACE, "Signal", NULL,
                             NULL, "ti", command->job.handle, number);
    return 0;
}

static int on_resized(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    Command *command = userdata;
    struct winsize size;

    if (terminal_size(&size))
        sd_bus_call_method_async(command->task->bus, NULL, BUS_NAME, command->task->path, TASK_INTERFACE, "Resize",
                                 NULL, NULL, "tqq", command->job.handle, size.ws_row, size.ws_col);
    return 0;
}

/* A shell brings a running job to the foreground without any signal. */
static int on_foreground_check(sd_event_source *source, uint64_t now, void *userdata) {
    return terminal_make_raw() ? on_resized(NULL, NULL, userdata)
                               : command_later(userdata, FOREGROUND_POLL, on_foreground_check);
}

static int on_continued(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    return on_foreground_check(NULL, 0, userdata);
}

static int on_suspended(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    terminal_restore();
    raise(SIGSTOP);
    return 0;
}

static int command_watch_signals(Command *command, bool terminal) {
    static const struct {
        int number;
        bool for_terminal;
        sd_event_signal_handler_t handler;
    } signals[] = {
        {SIGINT, false, on_signal},   {SIGTERM, false, on_signal},   {SIGHUP, false, on_signal},
        {SIGQUIT, false, on_signal},  {SIGUSR1, false, on_signal},   {SIGUSR2, false, on_signal},
        {SIGWINCH, true, on_resized}, {SIGCONT, true, on_continued}, {SIGTSTP, true, on_suspended},
    };

    for (size_t i = 0; i < ELEMENTSOF(signals); i++) {
        struct sigaction current;
        sigset_t set;

        /* What the caller ignores, as under nohup, a local command would ignore too. */
        sigaction(signals[i].number, NULL, &current);
        if (current.sa_handler == SIG_IGN || (signals[i].for_terminal && !terminal))
            continue;

        sigemptyset(&set);
        sigaddset(&set, signals[i].number);
        sigprocmask(SIG_BLOCK, &set, NULL);
        int r = sd_event_add_signal(command->event, NULL, signals[i].number, signals[i].handler, command);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool sets_term(const json_t *options) {
    const json_t *variables = json_object_get(options, "Environment");

    for (size_t i = 0; i < json_array_size(variables); i++)
        if (startswith(json_string_value(json_array_get(variables, i)), "TERM="))
            return true;
    return false;
}

static int describe_terminal(json_t *options, const json_t *task_options) {
    const char *term = getenv("TERM");
    struct winsize size;

    if (terminal_size(&size) && (json_object_set_new(options, "Rows", json_integer(size.ws_row)) < 0 ||
                                 json_object_set_new(options, "Columns", json_integer(size.ws_col)) < 0))
        return -ENOMEM;
    if (!isempty(term) && text_is_valid(term, strlen(term)) && !sets_term(options) && !sets_term(task_options)) {
        json_auto_t *variable = json_sprintf("TERM=%s", term);

        if (!variable || options_append(options, "Environment", json_string_value(variable)) < 0)
            return -ENOMEM;
    }
    return json_object_set_new(options, "Terminal", json_true());
}

static int command_spawn(Command *command, char *const *argv, const Arguments *arguments, bool is_last) {
    json_auto_t *options = json_deep_copy(arguments->command_options);
    const Call call = {
        .member = "Spawn", .argv = argv, .options = options, .identified = true, .timeout = JOB_START_TIMEOUT};

    if (json_object_set_new(options, "Lossless", json_true()) < 0 ||
        (is_last && json_object_set_new(options, "Last", json_true()) < 0) ||
        (arguments->terminal && describe_terminal(options, arguments->task_options) < 0))
        return error_oom(command->error);

    int r = job_start(command->task, &call, &command->job, command->error);
    /* The cordond that runs may still be the one from before an upgrade. */
    if (r < 0 && is_last && startswith(command->error->message, "option Last: unknown option"))
        return command_spawn(command, argv, arguments, false);
    return r;
}

static int command_drive(Command *command, char *const *argv, const Arguments *arguments, bool is_last) {
    Error *error = command->error;

    int r = sd_event_new(&command->event);
    if (r >= 0)
        r = sd_bus_attach_event(command->task->bus, command->event, SD_EVENT_PRIORITY_NORMAL);
    if (r >= 0)
        r = command_watch_signals(command, arguments->terminal);
    if (r < 0)
        return error_errno(error, r, "cannot set up the event loop");

    r = command_spawn(command, argv, arguments, is_last);
    if (r < 0)
        return r;

    if (arguments->terminal && !terminal_make_raw())
        command_later(command, FOREGROUND_POLL, on_foreground_check);
    int drained = pumps_start(&command->job, command->event, error);
    if (drained < 0)
        return drained;
    r = sd_event_add_io(command->event, NULL, drained, EPOLLIN, on_drained, command);
    if (r < 0)
        return error_errno(error, r, "cannot set up the event loop");
    on_wait_due(NULL, 0, command);

    /* Not sd_event_loop(): when an event loop exits, it closes the bus, and with that a bound task. */
    while (sd_event_get_exit_code(command->event, &(int){0}) < 0)
        if ((r = sd_event_run(command->event, UINT64_MAX)) < 0)
            return error_errno(error, r, "cannot wait for the command");
    if (command->result < 0)
        return command->result;
    r = pumps_check(error);
    return r < 0 ? r : command->result;
}

int command_run(const Task *task, char *const *argv, const Arguments *arguments, bool is_last, json_t *details,
                Error *error) {
    Command command = {.task = task, .job = JOB_NONE, .details = details, .error = error};
    sigset_t before;

    sigprocmask(SIG_SETMASK, NULL, &before);
    int r = command_drive(&command, argv, arguments, is_last);
    command_done(&command);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}
