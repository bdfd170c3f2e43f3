#pragma once

/* What cordond sends to a connection. dbus-daemon charges a message to its sender until the receiver has read it, and
 * at 127M or 64 descriptors stops reading from the sender. So a client that does not read could cut cordond off from
 * everyone. An Outbox counts what may still be unread, holds back what would be too much, and only then asks the bus
 * how much really is. dbus-broker charges the receiver, and needs none of this. */

#include "daemon/tenant.h"

typedef struct Peer Peer;

/* An answer that the outbox never sees is taken to weigh this much at most. */
#define ANSWER_WEIGHT (16 * KIB)
/* dbus-daemon's two limits are in about this proportion. */
#define DESCRIPTOR_WEIGHT (2 * MIB)

typedef struct Letter {
    sd_bus_message *message;
    uint64_t weight;
    Charge charge;
    Role roles; /* of a signal: those for whom it is, as caller_may() takes them */
    uid_t owner;
    TAILQ_ENTRY(Letter) link;
} Letter;

typedef struct Outbox {
    TAILQ_HEAD(, Letter) letters;
    uint64_t unread; /* at most */
    sd_bus_slot *probe;
    uint64_t sent_since_probe, next_probe, probe_delay;
    bool is_stuck; /* the last probe found it full */
} Outbox;

/* Whether a message of that weight could be sent now. If not, the reception is woken when that may have changed. */
bool outbox_has_room(Peer *peer, uint64_t weight);
/* Notes a message that is sent past the outbox. */
void outbox_count(Peer *peer, uint64_t weight);
/* Sends the message now or later, with a reference of its own. ERROR_BUSY if too much is held back already. */
int outbox_post(Peer *peer, const Letter *letter, uint64_t size, Error *error);
/* Sends what can be sent. */
void outbox_flush(Peer *peer);
void outbox_done(Peer *peer);
