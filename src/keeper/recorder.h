#pragma once

/* Record=yes: each command's output goes to the journal in the pieces of audit/recording.h. A command never waits for
 * that. What journald has not yet taken waits in memory, and RecordSizeMax= bounds both. */

#include "keeper/keeper.h"

/* Sets keeper->recorder, if the task is recorded. The others do nothing if it is not. */
int recorder_start(Keeper *keeper);
/* The task's spec has changed. */
int recorder_identify(Keeper *keeper);
/* Takes bytes that the job's channel has just counted. */
void recorder_add(Job *job, int stream, const char *data, size_t size);
/* The command has ended. */
void recorder_settle(Job *job);
/* Waits for journald. Returns the number of records that are neither in the journal nor reported there. */
uint64_t recorder_flush(Keeper *keeper);
