#pragma once

/* What is said about a job: to the journal, and in the details that its caller gets. */

#include "keeper/keeper.h"

void outcome_record_command(const Job *job, const Message *request);
/* Only under LogOutput= or Record=. */
void outcome_record_output(Job *job, int stream, const char *data, size_t size);
/* Works out the status and usage of a job that has ended, and records them. */
void outcome_settle(Job *job);
void outcome_describe(const Job *job, Draft *draft);
