/* cordon-mcp: a Model Context Protocol server on stdio, whose tools work in one task. The task is made at the first
 * call of a tool, since clients start their servers long before they use them, and its clocks would run meanwhile. It
 * is bound to our connection to the bus, so it ends however we do. */

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "client/create.h"
#include "client/output.h"
#include "client/remote.h"
#include "config.h"
#include "mcp/transport.h"
#include "policy/profile.h"

#define OUTPUT_DEFAULT (32 * KIB)
/* Escaped, and given as both text and structure, this stays within the 10M of a message that clients take. */
#define OUTPUT_LARGEST (512 * KIB)
#define GROUPS (OPTIONS_TASK | OPTIONS_MCP | OPTIONS_REMOTE)

static int parse_setting(const char *option, Quantity quantity, const char *text, uint64_t minimum, uint64_t maximum,
                         uint64_t *value, Error *error) {
    int r = text ? quantity_parse_within(quantity, text, minimum, maximum, value, error) : 0;

    if (r < 0)
        error_prefix(error, "%s", option);
    return r;
}

/* The person who wrote the name should hear of a slip now, and not the model later. All else is cordond's to judge. */
static int check_profile(const char *name, Error *error) {
    AUTO(profile_freep) Profile *profile = NULL;

    return name && profile_load(profile_directories, name, &profile, error) < 0 && error->kind == ERROR_NO_SUCH_PROFILE
               ? -EINVAL
               : 0;
}

/* ssh is started now, while there is one thread to fork and someone may be there to see it fail. */
static int reach_remote(const char *host, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;

    return remote_choose(host, error) ?: client_connect(&bus, error);
}

static int configure(const Arguments *arguments, Server *server, Error *error) {
    uint64_t output_max = OUTPUT_DEFAULT;

    if (arguments->operands[0])
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not an option (see \"cordon-mcp --help\")",
                         arguments->operands[0]);
    server->command_timeout = 2 * USEC_PER_MINUTE;
    int r = parse_setting("--output-max", QUANTITY_SIZE, arguments->output_max, KIB, OUTPUT_LARGEST, &output_max, error)
                ?: parse_setting("--command-timeout", QUANTITY_TIME, arguments->command_timeout, USEC_PER_MSEC,
                                 UNLIMITED, &server->command_timeout, error);
    server->output_max = (size_t) output_max;
    if (r < 0 || (r = task_check_arguments(arguments, error)) < 0)
        return r;
    return arguments->remote ? reach_remote(arguments->remote, error) : check_profile(arguments->profile, error);
}

static int exit_on_signals(sd_event *event, sigset_t *ret) {
    static const int signals[] = {SIGTERM, SIGINT, SIGHUP};
    int r = 0;

    signal(SIGPIPE, SIG_IGN);
    sigemptyset(ret);
    for (size_t i = 0; i < ELEMENTSOF(signals) && r >= 0; i++) {
        sigaddset(ret, signals[i]);
        r = sd_event_add_signal(event, NULL, signals[i] | SD_EVENT_SIGNAL_PROCMASK, NULL, NULL);
    }
    return r;
}

static int serve(const Arguments *arguments, Error *error) {
    AUTO(sd_event_unrefp) sd_event *event = NULL;
    AUTO(sandbox_freep) Sandbox *sandbox = NULL;
    AUTO(server_done) Server server = {0};
    sigset_t signals;

    /* Otherwise the bus could get one of their numbers. */
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            return error_errno(error, errno, "stdin, stdout and stderr must be open");

    int r = configure(arguments, &server, error);
    if (r < 0)
        return r;
    if ((r = sd_event_new(&event)) < 0 || (r = exit_on_signals(event, &signals)) < 0)
        return error_errno(error, r, "cannot make an event loop");
    server.event = event;
    server.sandbox = sandbox = sandbox_new(event, arguments);
    if (!sandbox || server_init(&server) < 0)
        return error_oom(error);

    r = transport_run(&server, error);
    /* Its thread cannot be interrupted, and cordond ends the task when we have left the bus. */
    if (sandbox_is_starting(sandbox))
        _exit(r < 0 ? EXIT_CORDON : 0);
    /* Likewise for a client that will not wait until the task is gone. */
    sigprocmask(SIG_UNBLOCK, &signals, NULL);
    return r;
}

int main(int argc, char **argv) {
    AUTO(arguments_done) Arguments arguments = {0};
    Error error;

    say_prefix = "cordon-mcp: ";
    int r = arguments_parse(&arguments, argv + (argc > 0), GROUPS, -1, &error);
    if (r >= 0 && arguments.help) {
        puts("usage: cordon-mcp [OPTION...]\n\n"
             "Serves the Model Context Protocol on stdin and stdout, with tools that work in one task.\n");
        arguments_print_help(GROUPS);
    } else if (r >= 0 && arguments.version)
        puts("cordon-mcp " CORDON_VERSION);
    else if (r >= 0)
        r = serve(&arguments, &error);

    if (r < 0)
        say("%s", error.message);
    return r < 0 ? EXIT_CORDON : 0;
}
