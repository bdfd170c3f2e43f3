#pragma once

/* Calls to cordond. Options go in as JSON and answers come out as JSON, which is also what the verbs print, so a new
 * detail or limit needs no code here. */

#include <jansson.h>
#include <systemd/sd-bus.h>

#include "base/error.h"

#define BUS_NAME "io.cordon1"
#define TASK_INTERFACE "io.cordon1.Task"

/* What a call gives when cordond went away under it, or is not there. */
#define EDAEMON ECONNRESET

typedef struct Task {
    sd_bus *bus; /* borrowed */
    char id[64], path[128];
} Task;

/* The arguments that are set are sent, in this order. */
typedef struct Call {
    const char *interface; /* by default the manager's or the task's */
    const char *member;
    const uint64_t *handle;
    int signal;
    uint16_t port;
    const char *text, *second_text, *secret;
    const int *fd;
    char *const *argv;
    const json_t *options;
    bool repeatable;  /* made again if cordond restarts */
    bool identified;  /* likewise, with a RequestId among its options so that it is not carried out twice */
    uint64_t timeout; /* by default none */
} Call;

/* To this host's system bus, unless remote_choose() has named another. */
int client_connect(sd_bus **ret, Error *error);
/* On the host to which we have connected. */
bool client_is_root(void);

/* Who sends us cordond's signals. Anyone but root gets them only after Subscribe(), until cordond restarts. */
const char *client_signal_sender(void);

/* The answer, if it is wanted, is an array of the method's results. A descriptor in it is the caller's to close. */
int manager_call(sd_bus *bus, const Call *call, json_t **ret, Error *error);
int task_call(const Task *task, const Call *call, json_t **ret, Error *error);
/* One attempt at either: without a path, to the manager. */
int call_once(sd_bus *bus, const char *path, const Call *call, json_t **ret, Error *error);
/* The handler gives its message to client_read_reply(). */
int task_call_async(const Task *task, const Call *call, sd_bus_message_handler_t handler, void *userdata, Error *error);
int manager_call_async(sd_bus *bus, const Call *call, sd_bus_message_handler_t handler, void *userdata, Error *error);
int client_read_reply(sd_bus_message *reply, json_t **ret, Error *error);

/* Paces the attempts to reach a cordond that is restarting. Gives the time to wait, or 0 when it is time to give up. */
typedef struct Retry {
    uint64_t first, latest;
} Retry;
uint64_t retry_delay(Retry *retry);

/* Whether a call failed because its task is no more. */
bool task_is_gone(const Error *error);

Task task_at(sd_bus *bus, const char *id, const char *path);
/* By ID or name. */
int task_find(sd_bus *bus, const char *name, Task *ret, Error *error);
/* The task's properties, in the form of `status --json`. */
int task_describe(const Task *task, json_t **ret, Error *error);

/* A command or a transfer, with the pipes of its stdin, stdout and stderr. They block. */
typedef struct Job {
    uint64_t handle;
    int fds[3];
} Job;
/* For a caller that holds signals back while a job starts. */
#define JOB_START_TIMEOUT (2 * USEC_PER_MINUTE)
#define JOB_NONE ((Job){.fds = {-1, -1, -1}})

/* Makes a call that gives a handle, and attaches to that. */
int job_start(const Task *task, const Call *call, Job *job, Error *error);
void job_done(Job *job);
