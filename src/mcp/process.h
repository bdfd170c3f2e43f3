#pragma once

/* A command in the task. Its pipes are read all the time, so it never waits for the model, and they outlast a restart
 * of cordond. No call waits on it: the bus lets a connection have only so many. */

#include "mcp/capture.h"
#include "mcp/server.h"

#define INPUT_MAX (16 * MIB)

typedef enum ProcessState {
    PROCESS_STARTING,
    PROCESS_RUNNING,
    PROCESS_EXITING, /* its output has ended, and its status is on the way */
    PROCESS_DONE,
} ProcessState;

struct Process {
    Server *server;
    ProcessState state;
    uint64_t handle;
    char *command;

    sd_event_source *pipes[3];
    Buffer input;
    bool input_ends;
    Capture output[2];

    json_t *details; /* once it is done, unless it failed */
    Error failure;

    bool listed;    /* the model knows its number */
    bool abandoned; /* it is killed, and then freed */
    size_t blocked_told;
    TAILQ_ENTRY(Process) link;
};

/* From then on, each change is told to requests_wake(). */
int process_start(Server *server, const char *command, const json_t *options, Process **ret, Error *error);
void process_free(Process *process);
void process_abandon(Process *process);

int process_write(Process *process, const char *data, size_t size, bool ends, Error *error);
void process_signal(Process *process, int signal);
