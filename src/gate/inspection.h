#pragma once

/* What a gate does for a task that has secrets, URL rules or Ask=. Most tasks have none, and should not pay for loading
 * OpenSSL, so this has two implementations: inspection.c in cordon-gate-inspect, and inspection-none.c in cordon-gate,
 * which refuses to start for a task that needs the other. */

#include "gate/gate.h"

int inspection_init(Gate *gate, const Message *spec, Error *error);
/* Adds the certificate of the task's authority. */
int inspection_to_draft(const Gate *gate, Draft *ready);
/* For the socket on which cordond connects. */
InletHandler inspection_accept_control;

/* Both take over the socket. The first asks about the connection, and then calls connection_start(). The second opens
 * one that is allowed and within the limits. */
void inspection_hold(Gate *gate, int fd, const Target *target, const Verdict *verdict);
void inspection_intercept(Gate *gate, int fd, const Target *target, const Verdict *verdict);

void inspection_catch_up(Gate *gate);
void inspection_close(Gate *gate);
