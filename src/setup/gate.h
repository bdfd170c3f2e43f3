#pragma once

/* Setup's part in starting the gate, which systemd is starting beside it. */

#include <sys/socket.h>

#include "setup/network.h"
#include "wire/stream.h"

/* Takes the socket to the gate from cordond. */
int gate_open(Stream *ret, uint64_t *ret_launched, Error *error);
/* Sends it the policy and the listeners, and closes those: a copy here would turn a dead gate's refusals into hangs. */
int gate_equip(Stream *gate, const Message *spec, Listeners *listeners, Error *error);
/* Waits until it has confined itself, and puts its CA, if it has one, in the task's root. */
int gate_await(Stream *gate, const Message *spec, struct ucred *ret, Error *error);
