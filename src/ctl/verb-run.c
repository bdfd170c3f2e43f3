/* run, start and exec. Whatever can be checked is checked before a task is created. */

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "base/strv.h"
#include "client/create.h"
#include "client/output.h"
#include "client/transfer.h"
#include "ctl/changes.h"
#include "ctl/command.h"
#include "ctl/result.h"
#include "ctl/verbs.h"

typedef struct CopyOut {
    char *path;
    Destination destination;
} CopyOut;

typedef struct Run {
    const Arguments *arguments;
    sd_bus *bus;
    Task task;
    bool owns_task;
    CopyOut *copies;
    size_t copy_count;
    ResultFile result_file, diff_file;
    json_t *details;
    bool failed;
    Error failure; /* the first */
} Run;

static void run_done(Run *run) {
    for (size_t i = 0; i < run->copy_count; i++) {
        free(run->copies[i].path);
        destination_done(&run->copies[i].destination);
    }
    free(run->copies);
    result_file_done(&run->result_file);
    result_file_done(&run->diff_file);
    json_decref(run->details);
    sd_bus_flush_close_unref(run->bus);
}

static void run_fail(Run *run, const Error *error) {
    say("%s", error->message);
    if (!run->failed)
        run->failure = *error;
    run->failed = true;
}

static int run_open_destinations(Run *run, Error *error) {
    if (run->arguments->diff_path && !run->arguments->diff_file)
        return error_set(error, ERROR_INVALID_ARGUMENT, "--path applies to --diff, which was not given");
    if (result_file_open("--diff", run->arguments->diff_file, &run->diff_file, error) < 0)
        return -EINVAL;

    run->copies = calloc(strv_length(run->arguments->copy_out) + 1, sizeof(CopyOut));
    if (!run->copies)
        return error_oom(error);

    STRV_FOREACH (pair, run->arguments->copy_out) {
        const char *colon = strchr(*pair, ':');
        if (!colon || colon == *pair)
            return error_set(error, ERROR_INVALID_ARGUMENT, "--copy-out: \"%.200s\" is not of the form PATH:DEST",
                             *pair);

        CopyOut *copy = &run->copies[run->copy_count++];
        *copy = (CopyOut){strndup(*pair, (size_t) (colon - *pair)), {.directory = -1}};
        if (!copy->path)
            return error_oom(error);
        int r = argument_check_text("the path", copy->path, error)
                    ?: destination_open(colon + 1, &copy->destination, error);
        if (r < 0) {
            error_prefix(error, "--copy-out");
            return r;
        }
    }
    return 0;
}

static int run_create_task(Run *run, bool bound, Error *error) {
    int r = task_check_arguments(run->arguments, error) ?: client_connect(&run->bus, error);
    if (r >= 0)
        r = task_create(run->bus, run->arguments, bound, &run->task, error);
    if (r < 0)
        return r;
    run->owns_task = true;
    return task_copy_in(&run->task, run->arguments, error);
}

static void run_stop_task(Run *run) {
    Error error;

    if (run->owns_task && task_call(&run->task, &(Call){.member = "Stop", .repeatable = true}, NULL, &error) < 0 &&
        !task_is_gone(&error))
        run_fail(run, &error);
}

static void run_collect(Run *run) {
    json_auto_t *description = NULL;
    Error error;

    /* What the command left running must neither change the files nor get at the copy. An ended task has nothing left.
     */
    if (run->copy_count > 0 || run->diff_file.path)
        (void) task_call(&run->task, &(Call){.member = "Freeze", .repeatable = true}, NULL, &error);
    for (const CopyOut *copy = run->copies; copy < run->copies + run->copy_count; copy++)
        if (transfer_out(&run->task, copy->path, &copy->destination, NULL, &error) < 0) {
            error_prefix(&error, "--copy-out %s", copy->path);
            run_fail(run, &error);
        }
    if (run->diff_file.path && changes_save(&run->task, run->arguments->diff_path, &run->diff_file, &error) < 0) {
        error_prefix(&error, "--diff");
        run_fail(run, &error);
    }

    /* A task that was stopped from outside has no usage to give, and its details say so. */
    if (run->result_file.path && task_describe(&run->task, &description, &error) >= 0)
        json_object_set(run->details, "usage", json_object_get(description, "usage"));
}

static void explain_end(const json_t *details) {
    const json_t *blocked = json_object_get(details, "blocked");

    for (size_t i = 0; i < json_array_size(blocked); i++)
        say("%s", json_string_value(json_array_get(blocked, i)));
    if (json_object_get(details, "blocked_omitted"))
        say("blocked %" PRIu64 " more; see \"cordonctl audit --denied %s\"", member_number(details, "blocked_omitted"),
            member_text(details, "task"));
    if (!isempty(member_text(details, "message")))
        say("%s", member_text(details, "message"));
}

/* Whoever wants more of the task than its output, or has marked it so as to find it again, may go on to read its status
 * or its trail. Those must be final by then. */
static bool is_followed_up(const Run *run) {
    const json_t *options = run->arguments->task_options;

    return run->copy_count > 0 || run->diff_file.path || run->result_file.path || json_object_get(options, "Name") ||
           json_object_get(options, "Agent") || json_object_get(options, "Labels");
}

/* Everything from the command on. `prepared` is the result of what came before, and `error` its cause. */
static int run_finish(Run *run, int prepared, char *const *argv, Error *error) {
    bool may_leave = run->owns_task && !is_followed_up(run);
    int status =
        prepared < 0 ? prepared : command_run(&run->task, argv, run->arguments, may_leave, run->details, error);

    explain_end(run->details);
    if (status < 0)
        run_fail(run, error);
    if (json_object_size(run->details) > 0)
        run_collect(run);
    /* The task is bound to us, and is torn down after we have gone. But one that was blocked may be held. */
    if (status < 0 || !json_object_get(run->details, "last") || json_object_get(run->details, "blocked"))
        run_stop_task(run);

    /* A command that failed is the likelier cause of a file that could not be copied, so its status stands. */
    if (status < 0 || (status == 0 && run->failed))
        status = EXIT_CORDON;
    int r = result_file_write(&run->result_file, run->task.id, status, run->details, run->failed ? &run->failure : NULL,
                              error);
    return r < 0 ? r : status;
}

static int run_begin(Run *run, char *const *argv, Error *error) {
    signal(SIGPIPE, SIG_IGN);
    run->details = json_object();
    if (!run->details)
        return error_oom(error);
    return result_file_open("--result-file", run->arguments->result_file, &run->result_file, error)
               ?: argument_check_command(argv, error);
}

int verb_run(const Arguments *arguments, Error *error) {
    AUTO(run_done) Run run = {.arguments = arguments};

    int r = run_begin(&run, arguments->operands, error);
    if (r >= 0)
        r = run_open_destinations(&run, error);
    if (r >= 0)
        r = run_create_task(&run, true, error);
    return run_finish(&run, r, arguments->operands, error);
}

int verb_exec(const Arguments *arguments, Error *error) {
    AUTO(run_done) Run run = {.arguments = arguments};

    int r = run_begin(&run, arguments->operands + 1, error);
    if (r >= 0)
        r = client_connect(&run.bus, error);
    if (r >= 0)
        r = task_find(run.bus, arguments->operands[0], &run.task, error);
    return run_finish(&run, r, arguments->operands + 1, error);
}

static int print_started(const Run *run, Error *error) {
    json_auto_t *description = NULL;

    if (run->arguments->json) {
        int r = task_describe(&run->task, &description, error);
        if (r < 0)
            return r;
        print_json(description);
    } else
        print_line("%s", run->task.id);
    return fflush(stdout) != 0 ? error_errno(error, errno, "cannot write to stdout") : 0;
}

int verb_start(const Arguments *arguments, Error *error) {
    AUTO(run_done) Run run = {.arguments = arguments};

    signal(SIGPIPE, SIG_IGN);
    int r = run_create_task(&run, false, error) ?: print_started(&run, error);
    /* No one has learnt its ID. */
    if (r < 0)
        run_stop_task(&run);
    return r;
}
