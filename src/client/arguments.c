#include "client/arguments.h"

#include <stdio.h>

#include "base/secret.h"
#include "base/strv.h"
#include "base/text.h"
#include "client/output.h"
#include "policy/limit.h"
#include "policy/name.h"

typedef struct Option Option;
typedef int OptionHandler(Arguments *arguments, const Option *option, const char *value, Error *error);

struct Option {
    OptionGroup groups;
    const char *name, *value_name; /* no value_name for a flag */
    OptionHandler *handle;
    const char *help;
    const char *key; /* on the bus */
    size_t offset;   /* or in Arguments */
    int (*check)(const char *value, Error *error);
    const char *alias; /* its short form */
};

int argument_check_text(const char *what, const char *text, Error *error) {
    if (text_is_valid(text, strlen(text)))
        return 0;

    AUTO_FREE char *shown = text_escaped(text);
    return error_set(error, ERROR_INVALID_ARGUMENT, "%s \"%.100s\" is not valid UTF-8, which D-Bus requires", what,
                     shown ?: "");
}

int argument_check_command(char *const *argv, Error *error) {
    size_t size = 0, count = 0;

    for (; argv[count]; count++) {
        char what[32];

        snprintf(what, sizeof(what), "argument %zu", count);
        if (strlen(argv[count]) > ARGUMENT_SIZE_MAX)
            return error_set(error, ERROR_INVALID_ARGUMENT, "%s is longer than the kernel's limit of 128K", what);
        int r = argument_check_text(what, argv[count], error);
        if (r < 0)
            return r;
        size += strlen(argv[count]) + 1;
    }
    if (size > ARGV_SIZE_MAX || count > ARGV_COUNT_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the command is larger than the limit of %d arguments or 1M",
                         ARGV_COUNT_MAX);
    return 0;
}

int options_append(json_t *options, const char *key, const char *value) {
    if (!json_is_array(json_object_get(options, key)) && json_object_set_new(options, key, json_array()) < 0)
        return -ENOMEM;
    return json_array_append_new(json_object_get(options, key), json_string(value)) < 0 ? -ENOMEM : 0;
}

static int check_text(const char *value, Error *error) {
    return argument_check_text("the value", value, error);
}

static int check_name(const char *value, Error *error) {
    return name_check("name", value, error);
}

static int check_time(const char *value, Error *error) {
    return quantity_parse_within(QUANTITY_TIME, value, USEC_PER_MSEC, UNLIMITED, &(uint64_t){0}, error);
}

static int check_path(const char *value, Error *error) {
    return isempty(value) ? error_set(error, ERROR_INVALID_ARGUMENT, "the value is empty") : 0;
}

static int store_flag(Arguments *arguments, const Option *option, const char *value, Error *error) {
    *(bool *) ((char *) arguments + option->offset) = true;
    return 0;
}

static int store_text(Arguments *arguments, const Option *option, const char *value, Error *error) {
    *(const char **) ((char *) arguments + option->offset) = value;
    return 0;
}

static int store_list(Arguments *arguments, const Option *option, const char *value, Error *error) {
    return strv_append((char ***) ((char *) arguments + option->offset), value) < 0 ? error_oom(error) : 0;
}

static int set_option(json_t *options, const char *key, const char *value, bool is_list, Error *error) {
    Limit limit = limit_by_key(key);
    int r;

    /* Name the variable, but never quote its value: it may be a secret. */
    if (streq(key, "Environment")) {
        r = variable_check(value, error);
        if (r >= 0 && !text_is_valid(value, strlen(value)))
            r = error_set(error, ERROR_INVALID_ARGUMENT, "the value of %.*s is not valid UTF-8, which D-Bus requires",
                          (int) MIN(strcspn(value, "="), 100), value);
        if (r >= 0 && variable_looks_secret(value))
            say("warning: %.*s looks like a secret, and the task can read it; --secret keeps one out of its reach",
                (int) MIN(strcspn(value, "="), 100), value);
    } else if (limit < LIMIT_COUNT) {
        r = limit_parse(limit, value, &(uint64_t){0}, error);
        if (r < 0)
            error_prefix(error, "%s", key);
    } else
        r = check_text(value, error);
    if (r < 0)
        return r;

    r = is_list ? options_append(options, key, value) : json_object_set_new(options, key, json_string(value));
    return r < 0 ? error_oom(error) : 0;
}

static json_t *options_of(Arguments *arguments, const Option *option) {
    return option->groups == OPTIONS_TASK ? arguments->task_options : arguments->command_options;
}

static int send_text(Arguments *arguments, const Option *option, const char *value, Error *error) {
    return set_option(options_of(arguments, option), option->key, value, false, error);
}

static int send_flag(Arguments *arguments, const Option *option, const char *value, Error *error) {
    return send_text(arguments, option, "yes", error);
}

static int send_zero(Arguments *arguments, const Option *option, const char *value, Error *error) {
    return send_text(arguments, option, "0", error);
}

static int send_list(Arguments *arguments, const Option *option, const char *value, Error *error) {
    return set_option(options_of(arguments, option), option->key, value, true, error);
}

static int send_cpus(Arguments *arguments, const Option *option, const char *value, Error *error) {
    char *end, percent[32];

    double count = strtod(value, &end);
    if (value[strspn(value, DIGITS ".")] || *end || count < 0.01 || count > 1024)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not a number of CPUs from 0.01 to 1024", value);
    snprintf(percent, sizeof(percent), "%.0f%%", count * 100);
    return send_text(arguments, option, percent, error);
}

static int send_any(Arguments *arguments, const Option *option, const char *value, Error *error);

#define STORE(member) .offset = offsetof(Arguments, member)

/* clang-format off */
static const Option options[] = {
    {OPTIONS_TASK, "profile", "NAME", store_text, "the profile, by default \"default\"", STORE(profile), check_name},
    {OPTIONS_TASK, "name", "NAME", send_text, "a name to use in place of the ID", "Name", .check = check_name},
    {OPTIONS_TASK, "agent", "NAME", send_text, "who drives the task, for the record", "Agent", .check = check_name},
    {OPTIONS_TASK, "label", "KEY=VALUE", send_list, "a label to filter by", "Labels", .check = label_check},
    {OPTIONS_TASK, "memory", "SIZE", send_text, "the memory limit, such as 512M", "MemoryMax"},
    {OPTIONS_TASK, "cpus", "N", send_cpus, "the CPU limit, such as 2 or 0.5", "CPUQuota"},
    {OPTIONS_TASK, "pids", "N", send_text, "the limit on processes and threads", "TasksMax"},
    {OPTIONS_TASK, "disk", "SIZE", send_text, "the size of the scratch disk", "ScratchSize"},
    {OPTIONS_TASK, "timeout", "TIME", send_text, "the task's time limit, such as 90s or 1h", "RuntimeMaxSec"},
    {OPTIONS_TASK, "env", "NAME=VALUE", send_list, "a variable for every command", "Environment"},
    {OPTIONS_TASK, "allow", "RULE", send_list, "a host that the task may reach, such as example.org:22", "Allow"},
    {OPTIONS_TASK, "deny", "RULE", send_list, "a host that it may not", "Deny"},
    {OPTIONS_TASK, "ask", "RULE", send_list, "a host or a request that needs approval", "Ask"},
    {OPTIONS_TASK, "secret", "NAME:VARIABLE:HOST", send_list, "a stored secret, for one host", "Secret"},
    {OPTIONS_TASK, "isolation", "TIER", send_text, "the isolation tier", "Isolation"},
    {OPTIONS_TASK, "audit", "LEVEL", send_text, "record more than the profile does: full or strict", "Audit"},
    {OPTIONS_TASK, "image", "NAME", send_text, "the root image", "Image"},
    {OPTIONS_TASK, "writable-root", NULL, send_flag, "let it change any file of its root, until it ends", "WritableRoot"},
    {OPTIONS_TASK, "as-root", NULL, send_flag, "show its user as UID 0, without any privilege", "AsRoot"},
    {OPTIONS_TASK, "volume", "NAME:PATH[:ro]", send_list, "a volume to attach", "Volume"},
    {OPTIONS_TASK, "no-pool", NULL, send_zero, "start cold, and fill no pool", "WarmPool"},
    {OPTIONS_TASK, "wait-for-capacity", NULL, send_flag, "wait if a quota or the disk is full", "WaitForCapacity"},
    {OPTIONS_TASK, "override-ceiling", NULL, send_flag, "as an administrator, pass the profile's ceiling", "OverrideCeiling"},
    {OPTIONS_TASK, "option", "KEY=VALUE", send_any, "any task option of io.cordon1(5)"},
    {OPTIONS_TASK, "copy-in", "DIR", store_list, "copy what DIR holds to /workspace", STORE(copy_in), check_path},
    {OPTIONS_TASK, "exclude", "GLOB", store_list, "leave matches out of --copy-in", STORE(excludes), check_path},
    {OPTIONS_COPY, "exclude", "GLOB", store_list, "leave matches out", STORE(excludes), check_path},

    {OPTIONS_COMMAND, "tty", NULL, store_flag, "run the command on a terminal", STORE(terminal), .alias = "-t"},
    {OPTIONS_COMMAND, "cwd", "DIR", send_text, "the working directory, by default /workspace", "WorkingDirectory"},
    {OPTIONS_EXEC, "env", "NAME=VALUE", send_list, "a variable for this command", "Environment"},
    {OPTIONS_EXEC, "timeout", "TIME", send_text, "the command's time limit", "TimeoutSec", .check = check_time},
    {OPTIONS_RUN, "copy-out", "PATH:DEST", store_list, "copy PATH to the host afterwards", STORE(copy_out)},
    {OPTIONS_RUN | OPTIONS_EXEC, "result-file", "FILE", store_text, "write the outcome and the usage as JSON",
     STORE(result_file), check_path},

    {OPTIONS_FILTER | OPTIONS_AUDIT, "agent", "NAME", store_text, "the tasks of this agent", STORE(agent), check_name},
    {OPTIONS_FILTER | OPTIONS_AUDIT, "owner", "USER", store_text, "the tasks of this user, by name or UID",
     STORE(owner), check_path},
    {OPTIONS_FILTER | OPTIONS_AUDIT, "label", "KEY=VALUE", store_list, "the tasks with this label", STORE(labels), label_check},
    {OPTIONS_FILTER, "all", NULL, store_flag, "every task", STORE(all)},

    {OPTIONS_AUDIT, "follow", NULL, store_flag, "wait for more records", STORE(follow), .alias = "-f"},
    {OPTIONS_AUDIT, "denied", NULL, store_flag, "only what was denied", STORE(denied)},
    {OPTIONS_AUDIT, "since", "TIME", store_text, "only from then on, such as 10min, today or 2025-01-31 14:00",
     STORE(since)},
    {OPTIONS_AUDIT, "until", "TIME", store_text, "only up to then", STORE(until)},
    {OPTIONS_AUDIT, "event", "NAME,...", store_list, "only these events, such as exec,file", STORE(events), check_text},
    {OPTIONS_AUDIT | OPTIONS_REPLAY, "command", "HANDLE", send_list, "only this command of the task", "Handle"},
    {OPTIONS_AUDIT, "process", "NUMBER", send_list, "only this process of the task", "Process"},
    {OPTIONS_AUDIT, "host", "NAME", send_list, "only what concerns this host on the network", "Host"},
    {OPTIONS_REPORT, "html", "FILE", store_text, "write one self-contained page; - is stdout", STORE(html), check_path},
    {OPTIONS_REPLAY, "raw", NULL, store_flag, "the bytes as they were, escape sequences too", STORE(raw)},
    {OPTIONS_REPLAY, "speed", "FACTOR", store_text, "keep the timing; 1 is the original pace", STORE(speed)},
    {OPTIONS_JOURNAL, "directory", "DIR", store_text, "read the journal files there", STORE(directory), check_path},
    {OPTIONS_JOURNAL, "machine", "NAME", store_text, "only a collector's files of this machine", STORE(machine), check_path},
    {OPTIONS_TOP, "interval", "TIME", store_text, "between updates, by default 2s", STORE(interval)},

    {OPTIONS_RUN, "diff", "FILE", store_text, "write what the command changed as a patch", STORE(diff_file), check_path},
    {OPTIONS_RUN, "path", "PATH", store_text, "where --diff looks, by default /workspace", STORE(diff_path), check_text},
    {OPTIONS_COPY, "no-baseline", NULL, store_flag, "let diff show what is copied in as a change", STORE(no_baseline)},
    {OPTIONS_DIFF, "path", "PATH", send_text, "where to look, by default /workspace", "Path", .check = check_path},
    {OPTIONS_DIFF, "snapshot", "NAME", send_text, "since this snapshot", "Snapshot", .check = check_name},
    {OPTIONS_DIFF, "list", NULL, store_flag, "print one line for each change", STORE(list)},
    {OPTIONS_DIFF, "patch", NULL, store_flag, "print a patch for git apply, which is the default", STORE(patch)},
    {OPTIONS_DIFF, "timeout", "TIME", send_text, "the time limit, by default 5min", "TimeoutSec", .check = check_time},
    {OPTIONS_SNAPSHOT, "remove", NULL, store_flag, "remove the snapshot, and free its room", STORE(remove)},
    {OPTIONS_FORK, "snapshot", "NAME", send_text, "start from this snapshot", "Snapshot", .check = check_name},
    {OPTIONS_FORK, "name", "NAME", send_text, "a name for the new task", "Name", .check = check_name},
    {OPTIONS_FORK, "label", "KEY=VALUE", send_list, "a label beside the parent's", "Labels", .check = label_check},
    {OPTIONS_FORK, "wait-for-capacity", NULL, send_flag, "wait if a quota has no room", "WaitForCapacity"},

    {OPTIONS_EXPOSE, "host-port", "PORT", send_text, "the port on the host, by default any free one", "HostPort"},
    {OPTIONS_EXPOSE, "all-users", NULL, send_flag, "let every user of the host connect", "AllUsers"},

    {OPTIONS_BLOCK | OPTIONS_UNBLOCK, "agent", "NAME", store_text, "this agent, whoever runs it", STORE(agent), check_name},
    {OPTIONS_BLOCK | OPTIONS_UNBLOCK, "owner", "USER", store_text, "this user, by name or UID", STORE(owner), check_path},
    {OPTIONS_BLOCK, "reason", "TEXT", send_text, "why, for the record", "Reason"},
    {OPTIONS_SECRET, "for-profiles", NULL, store_flag, "the secrets that profiles grant, not your own",
     STORE(for_profiles)},

    {OPTIONS_APPROVALS, "watch", NULL, store_flag, "wait for requests, and ask about each", STORE(follow)},
    {OPTIONS_APPROVE, "for-task", NULL, send_flag, "also the task's later requests under this rule", "ForTask"},
    {OPTIONS_DENY, "reason", "TEXT", send_text, "what the task is told", "Reason"},

    {OPTIONS_VOLUME_CREATE, "size", "SIZE", send_text, "its size, by default 1G", "Size"},
    {OPTIONS_VOLUME_CREATE, "isolation", "TIER", send_text, "microvm, for a volume of that tier alone", "Isolation"},
    {OPTIONS_VOLUME_REMOVE, "owner", "USER", store_text, "whose it is, for an administrator", STORE(owner), check_path},

    {OPTIONS_IMAGE_MAKE, "replace", NULL, send_flag, "take the name from an image that has it", "Replace"},
    {OPTIONS_IMAGE_PRUNE, "all", NULL, send_flag, "also remove every image that no task is using", "All"},

    {OPTIONS_MCP, "output-max", "SIZE", store_text, "the most output in one result, by default 32K", STORE(output_max)},
    {OPTIONS_MCP, "command-timeout", "TIME", store_text, "for a command that names none, by default 2min",
     STORE(command_timeout)},
    {OPTIONS_MCP, "version", NULL, store_flag, "show the version", STORE(version)},

    {OPTIONS_JSON, "json", NULL, store_flag, "print one JSON object a line", STORE(json)},
    {OPTIONS_REMOTE, "remote", "[USER@]HOST", store_text, "act on another host, through ssh", STORE(remote), .alias = "-H"},
    {~0U, "help", NULL, store_flag, "show this help", STORE(help), .alias = "-h"},
    {0},
};
/* clang-format on */

static int send_any(Arguments *arguments, const Option *option, const char *value, Error *error) {
    size_t length = strspn(value, LETTERS DIGITS);
    if (length == 0 || value[length] != '=')
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not of the form KEY=VALUE", value);

    AUTO_FREE char *key = strndup(value, length);
    if (!key)
        return error_oom(error);
    if (streq(key, "BindToCaller"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "BindToCaller follows from the verb: use run or start");

    /* What is not known to be single goes as a list once it is repeated, and cordond judges it. */
    bool is_list = limit_by_key(key) == LIMIT_COUNT && json_object_get(arguments->task_options, key);
    for (const Option *other = options; other->name; other++)
        if (other->groups == OPTIONS_TASK && other->key && streq(other->key, key))
            is_list = other->handle == send_list;

    json_auto_t *earlier = json_incref(json_object_get(arguments->task_options, key));
    if (is_list && json_is_string(earlier) &&
        options_append(arguments->task_options, key, json_string_value(earlier)) < 0)
        return error_oom(error);
    return set_option(arguments->task_options, key, value + length + 1, is_list, error);
}

static const Option *find_option(const char *word, OptionGroup groups, Error *error) {
    char name[64];
    Spelling spelling = {0};

    snprintf(name, sizeof(name), "%.*s", (int) MIN(strcspn(word, "="), sizeof(name)), word);
    spelling.wrong = name + strspn(name, "-");
    for (const Option *option = options; option->name; option++) {
        if (!(option->groups & groups) && option->groups != ~0U)
            continue;
        if (name[1] == '-' ? streq(name + 2, option->name) : option->alias && streq(name, option->alias))
            return option;
        spelling_offer(&spelling, option->name);
    }
    error_format(error, ERROR_INVALID_ARGUMENT, "unknown option %s; the nearest is --%s", name, spelling.nearest);
    return NULL;
}

/* Leaves the cursor on the last word that it used. */
static int parse_option(Arguments *arguments, char *const **cursor, OptionGroup groups, Error *error) {
    const char *equals = strchr(**cursor, '='), *value = equals ? equals + 1 : NULL;

    const Option *option = find_option(**cursor, groups, error);
    if (!option)
        return -EINVAL;
    if (value && !option->value_name)
        return error_set(error, ERROR_INVALID_ARGUMENT, "--%s takes no value", option->name);
    if (!value && option->value_name) {
        if (!(*cursor)[1] || streq((*cursor)[1], "--"))
            return error_set(error, ERROR_INVALID_ARGUMENT, "--%s needs a value: %s", option->name, option->value_name);
        value = *++*cursor;
    }

    int r = option->check ? option->check(value, error) : 0;
    if (r >= 0)
        r = option->handle(arguments, option, value, error);
    if (r < 0)
        error_prefix(error, "--%s", option->name);
    return r;
}

int arguments_parse(Arguments *arguments, char *const *argv, OptionGroup groups, int command_at, Error *error) {
    bool options_ended = false;
    int result = 0, count = 0;
    Error later;

    *arguments = (Arguments){
        .operands = calloc(strv_length(argv) + 1, sizeof(char *)),
        .task_options = json_object(),
        .command_options = json_object(),
    };
    if (!arguments->operands || !arguments->task_options || !arguments->command_options)
        return error_oom(error);

    for (; *argv; argv++) {
        if (!options_ended && streq(*argv, "--"))
            options_ended = true;
        else if (!options_ended && (*argv)[0] == '-' && (*argv)[1]) {
            int r = parse_option(arguments, &argv, groups, result < 0 ? &later : error);
            result = result ?: r;
        } else {
            /* After an unknown option, this may be its value, with --result-file still to come. */
            options_ended |= count == command_at && result == 0;
            arguments->operands[count++] = *argv;
        }
    }
    return result;
}

void arguments_done(Arguments *arguments) {
    free(arguments->operands);
    json_decref(arguments->task_options);
    json_decref(arguments->command_options);
    strv_free(arguments->copy_in);
    strv_free(arguments->copy_out);
    strv_free(arguments->excludes);
    strv_free(arguments->labels);
    strv_free(arguments->events);
}

bool arguments_next_option(OptionGroup groups, size_t *index, OptionInfo *ret) {
    while (options[*index].name) {
        const Option *option = &options[(*index)++];

        if ((option->groups & groups) || option->groups == ~0U) {
            *ret = (OptionInfo){option->name, option->value_name, option->alias, option->help};
            return true;
        }
    }
    return false;
}

void arguments_print_help(OptionGroup groups) {
    OptionInfo option[1];

    for (size_t index = 0; arguments_next_option(groups, &index, option);) {
        char usage[64];

        snprintf(usage, sizeof(usage), "--%s %s", option->name, option->value_name ?: "");
        if (option->alias)
            printf("  %s, %-22s %s\n", option->alias, usage, option->help);
        else
            printf("      %-22s %s\n", usage, option->help);
    }
}
