#pragma once

/* The command line after the verb. Each option is one row in arguments.c, and belongs to a group; a verb says which
 * groups it takes. Values are checked here, so a mistake is found before anything is created. */

#include <jansson.h>

#include "base/error.h"

typedef enum OptionGroup {
    OPTIONS_TASK = 1 << 0,
    OPTIONS_COMMAND = 1 << 1,
    OPTIONS_RUN = 1 << 2,
    OPTIONS_EXEC = 1 << 3,
    OPTIONS_COPY = 1 << 4,
    OPTIONS_FILTER = 1 << 5,
    OPTIONS_AUDIT = 1 << 6,
    OPTIONS_JSON = 1 << 7,
    OPTIONS_EXPOSE = 1 << 8,
    OPTIONS_APPROVALS = 1 << 9,
    OPTIONS_APPROVE = 1 << 10,
    OPTIONS_DENY = 1 << 11,
    OPTIONS_VOLUME_CREATE = 1 << 12,
    OPTIONS_VOLUME_REMOVE = 1 << 13,
    OPTIONS_JOURNAL = 1 << 14,
    OPTIONS_REPORT = 1 << 15,
    OPTIONS_REPLAY = 1 << 16,
    OPTIONS_TOP = 1 << 17,
    OPTIONS_BLOCK = 1 << 18,
    OPTIONS_UNBLOCK = 1 << 19,
    OPTIONS_SECRET = 1 << 20,
    OPTIONS_IMAGE_MAKE = 1 << 21,
    OPTIONS_IMAGE_PRUNE = 1 << 22,
    OPTIONS_SNAPSHOT = 1 << 23,
    OPTIONS_FORK = 1 << 24,
    OPTIONS_DIFF = 1 << 25,
    OPTIONS_MCP = 1 << 26,
    OPTIONS_REMOTE = 1 << 27, /* every verb's */
} OptionGroup;

/* The strings point into argv; the lists are owned. */
typedef struct Arguments {
    char **operands;
    bool help, json;
    const char *remote;

    const char *profile;
    json_t *task_options, *command_options; /* as the bus takes them; never NULL */
    char **copy_in, **copy_out, **excludes;
    const char *result_file;
    bool terminal;

    const char *diff_file, *diff_path;
    bool list, patch, remove, no_baseline;

    const char *agent, *owner;
    char **labels;
    bool all, for_profiles;

    const char *since, *until, *directory, *machine, *html, *speed, *interval;
    char **events;
    bool follow, denied, raw;

    const char *output_max, *command_timeout;
    bool version;
} Arguments;

/* Options and operands may be mixed, up to "--" or to the operand with the index `command_at`, if that is not negative.
 * Reads on after an error, and reports the first. */
int arguments_parse(Arguments *arguments, char *const *argv, OptionGroup groups, int command_at, Error *error);
void arguments_done(Arguments *arguments);
void arguments_print_help(OptionGroup groups);

typedef struct OptionInfo {
    const char *name, *value_name, *alias, *help;
} OptionInfo;
/* Steps through the options of those groups, from an index of 0. */
bool arguments_next_option(OptionGroup groups, size_t *index, OptionInfo *ret);

/* Refuses what the bus cannot carry; `what` names it. */
int argument_check_text(const char *what, const char *text, Error *error);
/* Refuses a command that the bus or the kernel would. */
int argument_check_command(char *const *argv, Error *error);
/* Adds to a list in an object of options. */
int options_append(json_t *options, const char *key, const char *value);

/* A point in time as journalctl takes it, in microseconds since the epoch. */
int timestamp_parse(const char *text, uint64_t now, uint64_t *ret, Error *error);
