#pragma once

/* What the two halves of a connection share. */

#include "gate/dial.h"
#include "gate/gate.h"
#include "gate/inspector.h"
#include "gate/peer.h"

/* With more connections than this, each moves less at a time, which bounds the memory that slow readers hold. */
#define CROWD 64
#define CROWDED_CHUNK (32 * KIB)

typedef enum State {
    STATE_OPENING,
    STATE_DIALING,
    STATE_RELAYING,
    STATE_REFUSING, /* until the protocol shows */
    STATE_LINGERING,
    STATE_OVER,
} State;

struct Connection {
    TAILQ_ENTRY(Connection) link;
    Gate *gate;
    State state;
    Peer task, server;
    Inspector inspector;
    Dial *dial;
    sd_event_source *timer;

    Verdict verdict; /* on the target */
    Address address;
    uint64_t started;
    bool is_open;    /* it counts against OpenConnectionsMax= */
    bool is_blocked; /* and that has been reported */
    bool is_refusing;
    bool may_intercept; /* nothing has been taken from either side yet */
    char *excuse;
};

/* connection.c: its changes of state. */
void connection_enter(Connection *connection, State state, uint64_t timeout);
void connection_start_refusing(Connection *connection, const char *failure);
void connection_report_blocked(Connection *connection, const Verdict *verdict, bool may_alarm);
void connection_block_at_limit(Connection *connection, Limit limit);
void connection_start_dialing(Connection *connection);

/* connection-bytes.c: one step in a state. Each returns whether there may be more to do. */
bool connection_relay(Connection *connection);
bool connection_refuse(Connection *connection);
bool connection_linger(Connection *connection);
