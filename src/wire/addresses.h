#pragma once

/* The addresses inside a task's network namespace, on which cordon-setup and cordon-gate agree. None leaves it. */

/* From the block that RFC 7335 sets aside for use within one host, so that they hide no real destination. */
/* At every address, this port is the gate's DNS server. */
#define DNS_PORT 53
#define TASK_RESOLVER "192.0.0.1"
#define TASK_IPV4 "192.0.0.2"
#define TASK_IPV6 "fd63:6f72:646f:6e00::2"
/* Where a task's server may listen, in the order in which to try. */
#define TASK_SERVER_ADDRESSES "127.0.0.1", "::1", TASK_IPV4

/* Of the gate's sockets, on the task's own addresses. A task may bind every port above it. */
#define GATE_PORT 1
