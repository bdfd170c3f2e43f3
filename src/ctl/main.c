/* cordonctl, the command-line client of cordond. A verb is a row here and a function in a verb-*.c. */

#include <fcntl.h>
#include <stdio.h>

#include "base/strv.h"
#include "base/text.h"
#include "client/output.h"
#include "client/remote.h"
#include "config.h"
#include "ctl/complete.h"
#include "ctl/result.h"

/* Of a verb and its operands in the overview. */
#define VERB_WIDTH 26

/* clang-format off */
static const Verb verbs[] = {
    {"run", "-- COMMAND...", 1, COMMAND, OPTIONS_TASK | OPTIONS_COMMAND | OPTIONS_RUN, verb_run,
     "Run a command in a fresh task, then destroy it"},
    {"start", "", 0, 0, OPTIONS_TASK | OPTIONS_JSON, verb_start, "Start a task and print its ID"},
    {"exec", "TASK -- COMMAND...", 2, COMMAND, OPTIONS_COMMAND | OPTIONS_EXEC, verb_exec, "Run a command in a task"},
    {"cp", "SOURCE DEST", 2, 2, OPTIONS_COPY, verb_cp, "Copy a file or a tree; one side is TASK:PATH"},
    {"diff", "TASK", 1, 1, OPTIONS_DIFF | OPTIONS_JSON, verb_diff, "Show what a task has changed, as a patch or a list"},
    {"snapshot", "TASK NAME", 2, 2, OPTIONS_SNAPSHOT | OPTIONS_JSON, verb_snapshot, "Save all of a task's files"},
    {"snapshots", "TASK", 1, 1, OPTIONS_JSON, verb_snapshots, "List the snapshots of a task"},
    {"rollback", "TASK NAME", 2, 2, 0, verb_rollback, "End a task's processes, and put a snapshot's files back"},
    {"fork", "TASK", 1, 1, OPTIONS_FORK | OPTIONS_JSON, verb_fork, "Start a copy of a task and print its ID"},
    {"stop", "TASK...|FILTER", 0, MANY, OPTIONS_FILTER, verb_stop, "Destroy tasks, and wait until they are gone"},
    {"freeze", "TASK...|FILTER", 0, MANY, OPTIONS_FILTER, verb_freeze, "Suspend all commands of tasks"},
    {"thaw", "TASK...|FILTER", 0, MANY, OPTIONS_FILTER, verb_thaw, "Resume frozen tasks"},
    {"block", "--agent NAME|--owner USER", 0, 0, OPTIONS_BLOCK, verb_block, "Refuse them new tasks, until unblock"},
    {"unblock", "--agent NAME|--owner USER", 0, 0, OPTIONS_UNBLOCK, verb_unblock, "Undo a block"},
    {"blocks", "", 0, 0, OPTIONS_JSON, verb_blocks, "List the blocked agents and owners"},
    {"list", "[FILTER]", 0, 0, OPTIONS_FILTER | OPTIONS_JSON, verb_list, "List the live tasks"},
    {"status", "TASK", 1, 1, OPTIONS_JSON, verb_status, "Show the state, limits and usage of a task"},
    {"quota", "", 0, 0, OPTIONS_JSON, verb_quota, "Show the quotas, and how much of them is in use"},
    {"pool list", "", 0, 0, OPTIONS_JSON, verb_pool_list, "List the pools of tasks that are built ahead"},
    {"pool drop", "", 0, 0, 0, verb_pool_drop, "Destroy the tasks that wait in pools"},
    {"audit", "[TASK]", 0, 1, OPTIONS_AUDIT | OPTIONS_JOURNAL | OPTIONS_JSON, verb_audit,
     "Show the audit trail of a task, or of all"},
    {"report", "TASK", 1, 1, OPTIONS_REPORT | OPTIONS_JOURNAL | OPTIONS_JSON, verb_report,
     "Sum up what a task did, on one screen or as a page"},
    {"replay", "TASK", 1, 1, OPTIONS_REPLAY | OPTIONS_JOURNAL | OPTIONS_JSON, verb_replay,
     "Show the output that Record=yes kept"},
    {"top", "[FILTER]", 0, 0, OPTIONS_FILTER | OPTIONS_TOP | OPTIONS_JSON, verb_top, "Watch what the live tasks use"},
    {"metrics", "", 0, 0, 0, verb_metrics, "Print counters in Prometheus's text format"},
    {"expose", "TASK PORT", 2, 2, OPTIONS_EXPOSE | OPTIONS_JSON, verb_expose,
     "Reach a port of a task from this host's loopback"},
    {"profile list", "", 0, 0, OPTIONS_JSON, verb_profile_list, "List the profiles", .reads_host = true},
    {"profile show", "NAME", 1, 1, OPTIONS_JSON, verb_profile_show,
     "Show every setting of a profile", .reads_host = true},
    {"profile check", "[FILE]", 0, 1, OPTIONS_JSON, verb_profile_check,
     "Check a file, or all profiles, for errors", .reads_host = true},
    {"profile explain", "NAME [METHOD] HOST:PORT|URL", 2, 3, OPTIONS_JSON, verb_profile_explain,
     "Say whether a profile allows a connection, and why", .reads_host = true},
    {"profile suggest", "TASK", 1, 1, OPTIONS_JSON, verb_profile_suggest,
     "Print the rules that a blocked task would have needed"},
    {"secret set", "NAME", 1, 1, OPTIONS_SECRET, verb_secret_set,
     "Store or rotate a secret; its value comes on stdin"},
    {"secret list", "", 0, 0, OPTIONS_SECRET | OPTIONS_JSON, verb_secret_list, "List the names of the stored secrets"},
    {"secret remove", "NAME", 1, 1, OPTIONS_SECRET, verb_secret_remove,
     "Remove a secret, and take it from running tasks"},
    {"image import", "NAME SOURCE", 2, 2, OPTIONS_IMAGE_MAKE | OPTIONS_JSON, verb_image_import,
     "Make an image of PATH[:TAG], of - or of docker://REF"},
    {"image commit", "TASK NAME", 2, 2, OPTIONS_IMAGE_MAKE | OPTIONS_JSON, verb_image_commit,
     "Make an image of a task's root as it is now"},
    {"image list", "", 0, 0, OPTIONS_JSON, verb_image_list, "List the images"},
    {"image remove", "NAME...", 1, MANY, 0, verb_image_remove, "Remove images that no task is using"},
    {"image prune", "", 0, 0, OPTIONS_IMAGE_PRUNE | OPTIONS_JSON, verb_image_prune, "Free the layers that nothing needs"},
    {"approvals", "", 0, 0, OPTIONS_APPROVALS | OPTIONS_JSON, verb_approvals, "Show the requests that wait for a person"},
    {"approve", "REQUEST", 1, 1, OPTIONS_APPROVE, verb_approve, "Let a request go ahead"},
    {"deny", "REQUEST", 1, 1, OPTIONS_DENY, verb_deny, "Refuse a request"},
    {"volume create", "NAME", 1, 1, OPTIONS_VOLUME_CREATE, verb_volume_create, "Make a disk that outlives tasks"},
    {"volume list", "", 0, 0, OPTIONS_JSON, verb_volume_list, "List the volumes, and the tasks that use them"},
    {"volume remove", "NAME", 1, 1, OPTIONS_VOLUME_REMOVE, verb_volume_remove, "Destroy a volume and its key"},
    {"doctor", "", 0, 0, OPTIONS_JSON, verb_doctor, "Check that this host can run tasks", .reads_host = true},
    {0},
};
/* clang-format on */

static bool is_help(const char *word) {
    return word && (streq(word, "--help") || streq(word, "-h"));
}

static bool begins_with_word(const Verb *verb, const char *word) {
    const char *rest = startswith(verb->name, word);

    return rest && *rest == ' ';
}

/* Of all verbs, or of those that begin with a word. */
static void print_overview(const char *group) {
    puts("usage: cordonctl [-H [USER@]HOST] VERB [OPTION...] [ARGUMENT...]\n\nRuns untrusted commands in confined, "
         "audited tasks.\n");
    for (const Verb *verb = verbs; verb->name; verb++)
        if (!group || begins_with_word(verb, group))
            printf("  %s %-*s%s %s\n", verb->name, VERB_WIDTH - (int) strlen(verb->name), verb->operands,
                   strlen(verb->name) + strlen(verb->operands) > VERB_WIDTH ? "\n                             " : "",
                   verb->summary);
    puts("\nTASK is an ID or a name. FILTER is --agent, --owner, --label or --all.\n"
         "See \"cordonctl VERB --help\" for a verb's options, \"cordonctl --version\", and cordonctl(1).");
}

static void print_help(const Verb *verb) {
    printf("usage: cordonctl %s [OPTION...]%s%s\n\n%s.\n\n", verb->name, isempty(verb->operands) ? "" : " ",
           verb->operands, verb->summary);
    arguments_print_help(verb_options(verb));
    if (verb->most == COMMAND)
        puts(
            "\nExit status: the command's own; 128+N after signal N; 124 after a time limit; 125 if cordon refused or\n"
            "failed; 126 if the program is not executable; 127 if it is not found.");
}

static bool is_group(const char *word) {
    for (const Verb *verb = verbs; verb->name; verb++)
        if (begins_with_word(verb, word))
            return true;
    return false;
}

static const Verb *find_verb(const char *first, const char *second, Error *error) {
    char name[128];
    Spelling spelling = {.wrong = name};

    snprintf(name, sizeof(name), "%s%s%s", first, second ? " " : "", second ?: "");
    for (const Verb *verb = verbs; verb->name; verb++) {
        if (streq(verb->name, name) && (second || !strchr(name, ' ')))
            return verb;
        spelling_offer(&spelling, verb->name);
    }
    error_format(error, ERROR_INVALID_ARGUMENT, "unknown verb \"%s\"; the nearest is \"%s\" (see \"cordonctl --help\")",
                 name, spelling.nearest);
    return NULL;
}

static int check_operands(const Verb *verb, char *const *operands, Error *error) {
    if (strv_length(operands) < verb->least)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s needs %s", verb->name, verb->operands);
    if (strv_length(operands) > verb->most)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s does not expect \"%.100s\" (see \"cordonctl %s --help\")",
                         verb->name, operands[verb->most], verb->name);
    return 0;
}

static int run_remotely(const Verb *verb, const Arguments *arguments, Error *error) {
    AUTO(strv_freep) char **argv = NULL;

    int r = strv_append(&argv, "cordonctl") ?: strv_append_words(&argv, verb->name)
                ?: strv_append_words(&argv, arguments->json ? "--json --" : "--");
    STRV_FOREACH (operand, arguments->operands)
        r = r ?: strv_append(&argv, *operand);
    return r < 0 ? error_oom(error) : remote_run((const char *const *) argv, error);
}

static int run_verb(const Verb *verb, char *const *argv, Error *error) {
    AUTO(arguments_done) Arguments arguments = {0};

    int r = arguments_parse(&arguments, argv, verb_options(verb), verb->most == COMMAND ? (int) verb->least - 1 : -1,
                            error);
    if (r >= 0 && arguments.help) {
        print_help(verb);
        return 0;
    }
    if (r >= 0 && arguments.remote)
        r = remote_choose(arguments.remote, error);
    if (r >= 0)
        r = check_operands(verb, arguments.operands, error);
    if (r < 0) {
        result_file_refuse(arguments.result_file, error);
        return r;
    }
    /* A file that is named is always this host's. */
    if (remote_is_chosen() && verb->reads_host && !(verb->handle == verb_profile_check && arguments.operands[0]))
        return run_remotely(verb, &arguments, error);
    return verb->handle(&arguments, error);
}

/* Before the verb, in systemctl's forms too. After it, --host is a filter of audit. Gives the number of words. */
static int read_remote(char *const *argv, Error *error) {
    const char *word = argv[0] ?: "";

    if (streq(word, "-H") || streq(word, "--host") || streq(word, "--remote"))
        return remote_choose(argv[1] ?: "", error) ?: 2;

    const char *value = startswith(word, "-H") ?: startswith(word, "--host=") ?: startswith(word, "--remote=");
    return value ? remote_choose(value, error) ?: 1 : 0;
}

static int dispatch(char **argv, Error *error) {
    int used = read_remote(argv, error);
    if (used < 0)
        return used;
    argv += used;

    if (!argv[0])
        return error_set(error, ERROR_INVALID_ARGUMENT, "a verb is needed (see \"cordonctl --help\")");
    if (streq(argv[0], "--version")) {
        puts("cordonctl " CORDON_VERSION);
        return 0;
    }
    if (streq(argv[0], "--complete")) {
        complete(verbs, argv + 1);
        return 0;
    }

    bool grouped = is_group(argv[0]);
    if (is_help(argv[0]) || streq(argv[0], "help") || (grouped && is_help(argv[1]))) {
        print_overview(grouped ? argv[0] : NULL);
        return 0;
    }
    if (argv[0][0] == '-')
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "the verb comes first, before \"%.100s\" (see \"cordonctl --help\")", argv[0]);

    const Verb *verb = find_verb(argv[0], grouped ? argv[1] : NULL, error);
    return verb ? run_verb(verb, argv + (grouped ? 2 : 1), error) : -EINVAL;
}

/* Otherwise the bus could get one of their numbers, and with it a command's output. */
static int fill_closed_streams(Error *error) {
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return error_errno(error, errno, "cannot open /dev/null");
    return 0;
}

int main(int argc, char **argv) {
    Error error;

    int status = fill_closed_streams(&error) ?: dispatch(argv + (argc > 0), &error);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_errno(&error, errno, "cannot write to stdout");
    if (status < 0)
        say("%s", error.message);
    return status < 0 ? EXIT_CORDON : status;
}
