#pragma once

/* cordon-gate: a task's only way out. It runs in the host's network as a user of its own, and holds sockets in the
 * task's network to which all DNS and outbound TCP are steered.
 *
 *   nameserver.c   answers each name with a stand-in address (names.h), and asks nobody
 *   connection.c   decides on a connection, has it inspected (inspector.h) and dialled (dial.h), and relays it
 *   packets.c      reports what the task's ruleset rejected
 *   expose.c       relays the other way, from the host's loopback to a port of the task
 *   inspection.h   opens the connections that secrets and URL rules apply to, and holds those that need approval
 *   gate.c         the sockets, and the keeper's requests */

#include "gate/names.h"
#include "gate/origin.h"
#include "gate/report.h"
#include "gate/resolver.h"

typedef struct Connection Connection;
typedef struct DnsClient DnsClient;
typedef struct Exposure Exposure;
typedef struct Visit Visit;
typedef struct Warden Warden;
typedef struct Gate Gate;

/* Handles one connection, query or packet that waits on a socket. Returns 1, 0 if none did, or a negative errno. */
typedef int InletHandler(Gate *gate, int fd, void *userdata);

/* A socket on which work arrives. */
typedef struct Inlet {
    Gate *gate;
    int fd;
    InletHandler *handler;
    void *userdata;
    sd_event_source *source, *retry;
    uint32_t dropped; /* datagrams for which it had no room, as far as we have counted them */
} Inlet;

struct Gate {
    sd_event *event;
    Egress egress;
    Limits limits;
    Reporter reporter;
    Resolver *resolver;
    Names names;
    const Origins *origins; /* if the task is watched */
    Inlet inlets[MESSAGE_FDS_MAX];
    unsigned inlet_count;
    bool has_ipv6;
    bool is_standby; /* it serves the task's sockets only once it knows whose task that is */
    bool task_ended, terminated;
    Warden *warden; /* only in cordon-gate-inspect */

    TAILQ_HEAD(, Connection) connections;
    uint64_t used[LIMIT_COUNT]; /* of the network's limits */
    bool was_crowded;
    unsigned refusing;

    TAILQ_HEAD(, DnsClient) dns_clients;
    unsigned dns_client_count;

    TAILQ_HEAD(, Exposure) exposures;
    TAILQ_HEAD(, Visit) visits;
    uid_t owner;
    unsigned exposure_count, visit_count;
    uint64_t last_request;
};

/* gate.c */
int gate_init(Gate *gate, const Message *spec, Error *error);
/* Takes over one of cordon-setup's Listeners. */
int gate_add_listener(Gate *gate, int fd, Error *error);
/* Takes over the keeper's stream, and serves until that ends or SIGTERM comes. */
int gate_run(Gate *gate, Stream keeper);
/* What a destination in the task's network stands for. The Verdict refuses a stand-in address that has no name. */
Verdict gate_target(Gate *gate, const Address *address, uint16_t port, Target *ret);
/* Takes over the socket, also on failure. */
int inlet_open(Inlet *inlet, Gate *gate, int fd, InletHandler *handler, void *userdata);
void inlet_close(Inlet *inlet);
/* Counts the datagrams that the kernel has dropped since the last call as lost records, and returns their number. */
uint32_t inlet_count_dropped(Inlet *inlet);

/* connection.c */
void connection_accept(Gate *gate, int fd, const Address *address, uint16_t port, Origin origin);
/* Takes over the socket of a connection whose verdict allows or refuses. */
void connection_start(Gate *gate, int fd, const Target *target, const Verdict *verdict);
/* Counts a new connection against the limits. */
void connection_count(Gate *gate);
/* Checks what has arrived on each connection. */
void connections_catch_up(Gate *gate);
/* Whether the end of what the task sent has yet to go out on some connection. */
bool connections_have_unsent(const Gate *gate);
void connections_close(Gate *gate);

/* nameserver.c */
InletHandler nameserver_receive;
void nameserver_accept(Gate *gate, int fd, const Address *address, Origin origin);
void nameserver_close(Gate *gate);

/* packets.c */
InletHandler packets_receive;

/* expose.c */
void expose_request(Gate *gate, const Message *request);
/* The keeper's answer to MESSAGE_SOCKET. Takes over the socket, which is -1 after an error. With a
 * `relay_port`, the visit goes there, and first names the port that it is for. */
void expose_take_socket(Gate *gate, uint64_t id, int fd, uint16_t relay_port);
void expose_close(Gate *gate);
