#pragma once

/* The methods of io.cordon1.Task that the keeper answers. Each is one row: how its arguments become the fields of a
 * request, and how the fields of the answer become its results. cordond reads the headers of those fields, and copies
 * what is in them unread. */

#include "daemon/caller.h"
#include "daemon/option.h"

/* X(member, roles, request, signature, argument names, result signature, result names, options, (argument fields),
 * (result fields)). An a{sv} has no field: as an argument it is the options, and as a result the details or an entry.
 */
#define TASK_METHODS(X) \
    X("Exec", ROLE_RUN, EXEC, "asa{sv}", "argv\0options\0", "issa{sv}", "status\0stdout\0stderr\0details\0", \
      OPTIONS_COMMAND | OPTIONS_OUTPUT, (FIELD_ARGUMENT), (FIELD_STATUS, FIELD_STDOUT, FIELD_STDERR)) \
    X("Spawn", ROLE_RUN, SPAWN, "asa{sv}", "argv\0options\0", "t", "handle\0", OPTIONS_COMMAND | OPTIONS_SPAWN, \
      (FIELD_ARGUMENT), (FIELD_HANDLE)) \
    X("Attach", ROLE_RUN, ATTACH, "t", "handle\0", "hhh", "stdin\0stdout\0stderr\0", 0, (FIELD_HANDLE), (0)) \
    X("ReadOutput", ROLE_RUN, READ_OUTPUT, "ta{sv}", "handle\0options\0", "ssa{sv}", "stdout\0stderr\0details\0", \
      OPTIONS_OUTPUT | OPTIONS_WAIT, (FIELD_HANDLE), (FIELD_STDOUT, FIELD_STDERR)) \
    X("WriteInput", ROLE_RUN, WRITE_INPUT, "tsa{sv}", "handle\0data\0options\0", "", "", \
      OPTIONS_INPUT | OPTIONS_CLOSE, (FIELD_HANDLE, FIELD_DATA), (0)) \
    X("Signal", ROLE_RUN, SIGNAL, "ti", "handle\0signal\0", "", "", 0, (FIELD_HANDLE, FIELD_SIGNAL), (0)) \
    X("Resize", ROLE_RUN, RESIZE, "tqq", "handle\0rows\0columns\0", "", "", 0, \
      (FIELD_HANDLE, FIELD_ROWS, FIELD_COLUMNS), (0)) \
    X("Wait", ROLE_RUN, WAIT, "ta{sv}", "handle\0options\0", "ia{sv}", "status\0details\0", OPTIONS_WAIT, \
      (FIELD_HANDLE), (FIELD_STATUS)) \
    X("ListCommands", ROLE_RUN, LIST_COMMANDS, "", "", "aa{sv}", "commands\0", 0, (0), (0)) \
    X("WriteFile", ROLE_RUN, WRITE_FILE, "ssa{sv}", "path\0data\0options\0", "", "", \
      OPTIONS_INPUT | OPTIONS_WRITE | OPTIONS_OFFSET, (FIELD_PATH, FIELD_DATA), (0)) \
    X("ReadFile", ROLE_RUN, READ_FILE, "sa{sv}", "path\0options\0", "sa{sv}", "data\0details\0", \
      OPTIONS_OUTPUT | OPTIONS_READ | OPTIONS_OFFSET, (FIELD_PATH), (FIELD_STDOUT)) \
    X("ListDirectory", ROLE_RUN, LIST_DIRECTORY, "sa{sv}", "path\0options\0", "aa{sv}a{sv}", "entries\0details\0", \
      OPTIONS_OFFSET, (FIELD_PATH), (0)) \
    X("Stat", ROLE_RUN, STAT, "sa{sv}", "path\0options\0", "a{sv}", "entry\0", OPTIONS_STAT, (FIELD_PATH), \
      (FIELD_ENTRY)) \
    X("Remove", ROLE_RUN, REMOVE, "sa{sv}", "path\0options\0", "", "", OPTIONS_REMOVE, (FIELD_PATH), (0)) \
    X("Import", ROLE_RUN, IMPORT, "sa{sv}", "path\0options\0", "t", "handle\0", OPTIONS_IMPORT, (FIELD_PATH), \
      (FIELD_HANDLE)) \
    X("Export", ROLE_RUN, EXPORT, "sa{sv}", "path\0options\0", "t", "handle\0", OPTIONS_EXPORT, (FIELD_PATH), \
      (FIELD_HANDLE)) \
    X("Expose", ROLE_RUN, EXPOSE, "qa{sv}", "port\0options\0", "s", "address\0", OPTIONS_EXPOSE, (FIELD_PORT), \
      (FIELD_ADDRESS)) \
    X("Annotate", ROLE_RUN, ANNOTATE, "sa{ss}", "text\0fields\0", "", "", 0, (FIELD_MESSAGE, FIELD_NOTE), (0)) \
    X("Freeze", ROLE_RUN, FREEZE, "", "", "", "", 0, (0), (0)) \
    X("Thaw", ROLE_RUN, THAW, "", "", "", "", 0, (0), (0)) \
    X("Snapshot", ROLE_RUN, SNAPSHOT, "sa{sv}", "name\0options\0", "a{sv}", "snapshot\0", 0, (FIELD_SNAPSHOT), (0)) \
    X("Rollback", ROLE_RUN, ROLLBACK, "sa{sv}", "name\0options\0", "", "", 0, (FIELD_SNAPSHOT), (0)) \
    X("ListSnapshots", ROLE_READ, LIST_SNAPSHOTS, "", "", "aa{sv}", "snapshots\0", 0, (0), (0)) \
    X("RemoveSnapshot", ROLE_RUN, REMOVE_SNAPSHOT, "s", "name\0", "", "", 0, (FIELD_SNAPSHOT), (0)) \
    X("Diff", ROLE_RUN, DIFF, "a{sv}", "options\0", "t", "handle\0", OPTIONS_DIFF, (0), (FIELD_HANDLE)) \
    X("ReadDiff", ROLE_RUN, READ_DIFF, "a{sv}", "options\0", "sa{sv}", "data\0details\0", \
      OPTIONS_DIFF | OPTIONS_OUTPUT, (0), (FIELD_STDOUT))

typedef struct Method {
    const char *member;
    Role roles;
    MessageType request;
    const char *result_signature;
    OptionGroup options;
    Field arguments[4], results[4];
} Method;

const Method *method_find(const char *member);

/* Adds a call's arguments to a request, within the API's limits. */
int method_read(const Method *method, sd_bus_message *call, Draft *request, Error *error);
/* The parts of that, for Run(): its argv, and once the options are in, the check of the whole. */
int method_read_argv(sd_bus_message *call, Draft *request, Error *error);
int method_check_request(Draft *request, Error *error);

/* Answers a call with the keeper's answer, and the descriptors that came with it. */
void method_reply(const Method *method, const Message *answer, const int *fds, sd_bus_message *call);
