#pragma once

/* Every call passes here before sd-bus looks for its object, so properties and introspection are covered as methods
 * are. A call is held until the bus has said whose it is, polkit what they may do, and there is room for its answer. It
 * is then put back into sd-bus's queue, one of a connection's at a time, which keeps them in order.
 *
 * polkit is slow, so for a call about one task it is first asked for ROLE_RUN alone. If the call is then refused, it is
 * held again, and tried once more with all roles known. A handler that refuses must therefore have changed nothing. */

#include "daemon/manager.h"
#include "daemon/peer.h"

typedef struct Reception {
    Manager *manager;
    sd_bus *side_bus;
    TAILQ_HEAD(, Peer) peers;
    TAILQ_HEAD(, Tenant) tenants;
    sd_event_source *waking, *alarm;
    unsigned checks;
    uint64_t unread;
    bool bus_tells_nothing; /* of what is unread */
    uint64_t weight;        /* of the call that is being handled */
} Reception;

/* There is one, so that a call alone leads to its caller: sd-bus keeps no data of ours with a message. */
extern Reception reception;

int reception_start(Manager *manager);
/* After all that holds a Charge is freed. */
void reception_done(void);
/* Whether a call or an answer is held back. */
bool reception_is_busy(void);

/* Has every Peer looked at again, from the event loop: soon, or no later than a time on CLOCK_MONOTONIC. */
void reception_wake(void);
void reception_wake_at(uint64_t time);

/* A second connection, for polkit and for users' signals, which is opened when a user first calls. A polkit that hangs
 * thus takes none of the 128 calls that cordond may have in flight to systemd. */
int reception_side_bus(sd_bus **ret);

/* After a handler, which began at that time on CLOCK_MONOTONIC. If it was slow, the others get as long before that
 * user's next call is handled. */
void reception_note_effort(sd_bus_message *call, uint64_t began);

bool reception_is_handling(sd_bus_message *call);
/* Whether a refusal of the call would only lead to another try. */
bool reception_is_tentative(sd_bus_message *call);
int reception_try_again(sd_bus_message *call);
