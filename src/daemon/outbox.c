#include "daemon/outbox.h"

#include <time.h>

#include "base/quantity.h"
#include "daemon/authority.h"
#include "daemon/reception.h"

/* The kernel's socket takes this much, so it never stays with the bus. */
#define UNREAD_FREE (64 * KIB)
/* Of dbus-daemon's 127M: a connection's share, a user's, and that of all users, which leaves root some. */
#define UNREAD_PEER_MAX (16 * MIB)
#define UNREAD_USER_MAX (48 * MIB)
#define UNREAD_USERS_MAX (80 * MIB)
#define UNREAD_MAX (112 * MIB)

#define PROBE_DELAY_MIN (5 * USEC_PER_MSEC)
#define PROBE_DELAY_MAX USEC_PER_SEC

static void set_unread(Peer *peer, uint64_t unread) {
    peer->tenant->unread += unread - peer->outbox.unread;
    reception.unread += unread - peer->outbox.unread;
    peer->outbox.unread = unread;
}

void outbox_count(Peer *peer, uint64_t weight) {
    if (reception.bus_tells_nothing)
        return;
    set_unread(peer, peer->outbox.unread + weight);
    peer->outbox.sent_since_probe += weight;
}

static uint64_t read_backlog(sd_bus_message *statistics) {
    uint64_t backlog = 0;
    const char *key;

    int r = sd_bus_message_enter_container(statistics, 'a', "{sv}");
    while (r > 0 && sd_bus_message_enter_container(statistics, 'e', "sv") > 0 &&
           sd_bus_message_read(statistics, "s", &key) > 0) {
        uint64_t unit = streq(key, "OutgoingBytes") ? 1 : streq(key, "OutgoingFDs") ? DESCRIPTOR_WEIGHT : 0;
        uint32_t count = 0;

        r = unit > 0 ? sd_bus_message_read(statistics, "v", "u", &count) : sd_bus_message_skip(statistics, "v");
        if (r > 0)
            r = sd_bus_message_exit_container(statistics);
        backlog += count * unit;
    }
    return backlog;
}

static int on_statistics(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *failure = sd_bus_message_get_error(reply);
    uint64_t backlog = failure ? 0 : read_backlog(reply);
    Peer *peer = userdata;
    Outbox *outbox = &peer->outbox;

    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_UNKNOWN_METHOD, SD_BUS_ERROR_UNKNOWN_INTERFACE,
                               SD_BUS_ERROR_ACCESS_DENIED))
        reception.bus_tells_nothing = true;

    /* The backlog has what others sent it, too. */
    uint64_t unread = MIN(outbox->unread, backlog + outbox->sent_since_probe);
    outbox->probe_delay =
        unread < outbox->unread ? PROBE_DELAY_MIN : MIN(2 * outbox->probe_delay + PROBE_DELAY_MIN, PROBE_DELAY_MAX);
    outbox->next_probe = now_usec(CLOCK_MONOTONIC) + (backlog > 0 ? outbox->probe_delay : 0);
    outbox->is_stuck = backlog > 0;
    outbox->probe = sd_bus_slot_unref(outbox->probe);
    set_unread(peer, unread);
    reception_wake();
    return 0;
}

/* On the connection that the answers went by, so that the bus has them by then. */
static void probe(Peer *peer) {
    Outbox *outbox = &peer->outbox;
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    if (outbox->probe || outbox->unread == 0)
        return;
    if (now >= outbox->next_probe &&
        sd_bus_call_method_async(reception.manager->bus, &outbox->probe, BUS_DRIVER, BUS_DRIVER_PATH,
                                 BUS_DRIVER ".Debug.Stats", "GetConnectionStats", on_statistics, peer, "s",
                                 peer->name) >= 0)
        outbox->sent_since_probe = 0;
    else
        reception_wake_at(MAX(outbox->next_probe, now + PROBE_DELAY_MIN));
}

/* Whatever its size, a message fits where next to nothing is unread. */
static bool fits(uint64_t unread, uint64_t weight, uint64_t limit) {
    return unread <= UNREAD_FREE || unread + weight <= limit;
}

bool outbox_has_room(Peer *peer, uint64_t weight) {
    bool is_root = peer->tenant->user.uid == 0;
    Peer *other;

    if (reception.bus_tells_nothing || peer->gone || peer->outbox.unread + weight <= UNREAD_FREE)
        return true;
    if (!fits(peer->outbox.unread, weight, UNREAD_PEER_MAX)) {
        probe(peer);
        return false;
    }

    bool user_has_room = is_root || fits(peer->tenant->unread, weight, UNREAD_USER_MAX);
    if (user_has_room && fits(reception.unread, weight, is_root ? UNREAD_MAX : UNREAD_USERS_MAX))
        return true;
    TAILQ_FOREACH (other, &reception.peers, link)
        if (user_has_room || other->tenant == peer->tenant)
            probe(other);
    return false;
}

/* Returns whether it is done with the Letter. A signal goes by the roles that its receiver has now. */
static bool deliver(Peer *peer, const Letter *letter) {
    if (letter->roles &&
        !authority_knows(peer, peer->hears_all || letter->owner != peer->tenant->user.uid ? ROLE_ANY : ROLE_RUN))
        return false;
    if (letter->roles &&
        !caller_may(&(Caller){peer->tenant->user.uid, .roles = peer->standing.roles}, letter->roles, letter->owner))
        return true;
    if (!outbox_has_room(peer, letter->weight))
        return false;

    outbox_count(peer, letter->weight);
    (void) sd_bus_send(NULL, letter->message, NULL);
    return true;
}

int outbox_post(Peer *peer, const Letter *letter, uint64_t size, Error *error) {
    if (peer->gone || (TAILQ_EMPTY(&peer->outbox.letters) && deliver(peer, letter)))
        return 0;

    AUTO_FREE Letter *kept = malloc(sizeof(Letter));
    if (!kept)
        return error_oom(error);
    *kept = *letter;
    int r = charge_take(&kept->charge, peer->tenant, 0, size + KIB, error);
    if (r < 0)
        return r;
    sd_bus_message_ref(kept->message);
    TAILQ_INSERT_TAIL(&peer->outbox.letters, kept, link);
    kept = NULL;
    return 0;
}

static void letter_free(Peer *peer, Letter *letter) {
    TAILQ_REMOVE(&peer->outbox.letters, letter, link);
    charge_release(&letter->charge);
    sd_bus_message_unref(letter->message);
    free(letter);
}

void outbox_flush(Peer *peer) {
    TAILQ_FOREACH_SAFE (letter, &peer->outbox.letters, link) {
        if (!deliver(peer, letter))
            return;
        letter_free(peer, letter);
    }
}

void outbox_done(Peer *peer) {
    TAILQ_FOREACH_SAFE (letter, &peer->outbox.letters, link)
        letter_free(peer, letter);
    sd_bus_slot_unref(peer->outbox.probe);
    set_unread(peer, 0);
}
