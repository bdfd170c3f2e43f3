#pragma once

/* A job as init sees it: a child, and the pipes or terminal whose bytes go to and from the keeper. */

#include <poll.h>

#include "wire/job.h"
#include "wire/stream.h"

typedef struct Job {
    uint64_t handle;
    pid_t pid;
    bool is_command, terminal;
    int fds[3]; /* our ends of its stdin, stdout and stderr */
    int peer;   /* the terminal's other side, so that it stays up if the job closes and reopens it */
    int bell;   /* see bell.h; -1 unless the tier needs one */
    int report; /* carries an Error, if it has one */
    uint64_t credit[3];
    Buffer input;
    bool input_ends, input_in_line;
    TAILQ_ENTRY(Job) link;
} Job;

/* Starts the job that a MESSAGE_START asks for. */
int job_start(const Message *setup, const Message *request, Job **ret, Error *error);
Job *job_free(Job *job);

/* Takes one of the keeper's other messages about it. */
void job_receive(Job *job, const Message *message, Stream *keeper);
/* What to wait for on each of its three streams, and what to do when it has happened. */
struct pollfd job_interest(const Job *job, int stream);
void job_transfer(Job *job, int stream, Stream *keeper);
/* Sends the rest of its output, then its status. Output pipes stay open, since background children may hold them. */
void job_finish(Job *job, int wait_status, Stream *keeper);
void job_report_failure(uint64_t handle, const Error *error, Stream *keeper);
/* Frees the Draft's contents. */
void job_send(Stream *keeper, Draft *draft);
