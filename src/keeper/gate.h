#pragma once

/* The keeper's end of the gate's socket: refusals for the callers, alarms, and what "expose" needs from the task's
 * network namespace. The gate parses hostile bytes all day, so what it says is checked and bounded here. */

#include "keeper/keeper.h"

int gate_connect(Keeper *keeper);
/* Has the gate write its last records and exit. */
/* Tells it that the task has ended. */
void gate_disconnect(Keeper *keeper);
/* After that. Returns the number of its records that the journal has not heard of. */
uint64_t gate_await_end(Keeper *keeper);

/* Asks for every refusal so far. Returns whether job_resume() will follow. */
bool gate_sync(Keeper *keeper, uint64_t handle);
/* Passes the request on, and later the answer back. */
int gate_expose(Client *client, const Message *request, Error *error);
void gate_forget_client(const Client *client);
