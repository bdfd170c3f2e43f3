#pragma once

/* A task's network: lo, a route that leads every address to it, and the rules of policy/task.nft, which hand DNS and
 * all outbound TCP to sockets that the gate will hold. Once those are closed, everything outbound is refused. */

#include "policy/limit.h"
#include "wire/addresses.h"

#define NETWORK_RESOLV_CONF "nameserver " TASK_RESOLVER "\n"

/* TCP and UDP for each family that the kernel has, and a netlink socket that reports rejected packets. The gate tells
 * them apart by itself. */
typedef struct Listeners {
    int fds[MESSAGE_FDS_MAX];
    unsigned count;
} Listeners;

void listeners_done(Listeners *listeners);

/* Call as root, inside the task's fresh network namespace, with the host's /proc mounted and writable. */
int network_build(const Limits *limits, Listeners *ret, Error *error);
