#include "daemon/peer.h"

#include <stdio.h>
#include <time.h>

#include "base/quantity.h"
#include "base/strv.h"
#include "daemon/authority.h"
#include "daemon/reception.h"
#include "daemon/subject.h"

Peer *peer_find(const char *name) {
    Peer *peer;

    TAILQ_FOREACH (peer, &reception.peers, link)
        if (name && streq(peer->name, name))
            break;
    return peer;
}

Peer *peer_of(sd_bus_message *call) {
    return peer_find(sd_bus_message_get_sender(call));
}

/* The bus has these from the kernel, as they were when the socket was connected. It fails for one that has left. */
static int on_credentials(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    Peer *peer = userdata;
    uid_t uid;

    peer->query = sd_bus_slot_unref(peer->query);
    if (!sd_bus_message_is_method_error(reply, NULL) && subject_read(reply, &uid, &peer->pid, &peer->subject) >= 0)
        peer->tenant = tenant_get(uid);
    if (peer->tenant)
        peer->tenant->peers++;
    else
        peer->gone = true;
    reception_wake();
    return 0;
}

Peer *peer_get(const char *name) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *query = NULL;
    sd_bus *bus = reception.manager->bus;

    Peer *peer = peer_find(name);
    if (peer || !name || !(peer = calloc(1, sizeof(Peer))))
        return peer;

    snprintf(peer->name, sizeof(peer->name), "%s", name);
    TAILQ_INIT(&peer->calls);
    TAILQ_INIT(&peer->outbox.letters);
    TAILQ_INIT(&peer->departures);
    /* No time limit: a slow bus must not be taken for a caller who has left, whose tasks would be stopped. */
    if (sd_bus_message_new_method_call(bus, &query, BUS_DRIVER, BUS_DRIVER_PATH, BUS_DRIVER,
                                       "GetConnectionCredentials") < 0 ||
        sd_bus_message_append(query, "s", name) < 0 ||
        sd_bus_call_async(bus, &peer->query, query, on_credentials, peer, UINT64_MAX) < 0) {
        free(peer);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&reception.peers, peer, link);
    return peer;
}

HeldCall *peer_hold(Peer *peer, sd_bus_message *call) {
    HeldCall *held = calloc(1, sizeof(HeldCall));
    if (!held)
        return NULL;

    held->call = sd_bus_message_ref(call);
    TAILQ_INSERT_TAIL(&peer->calls, held, link);
    reception_wake();
    return held;
}

void peer_drop(Peer *peer, HeldCall *held) {
    TAILQ_REMOVE(&peer->calls, held, link);
    charge_release(&held->charge);
    sd_bus_message_unref(held->call);
    free(held);
}

void peer_free(Peer *peer) {
    TAILQ_FOREACH_SAFE (held, &peer->calls, link)
        peer_drop(peer, held);
    TAILQ_FOREACH_SAFE (departure, &peer->departures, link)
        departure_cancel(departure);
    if (peer->tenant) {
        authority_forget(peer);
        outbox_done(peer);
        peer->tenant->peers--;
        peer->tenant->last_used = now_usec(CLOCK_MONOTONIC);
    }
    TAILQ_REMOVE(&reception.peers, peer, link);
    sd_bus_slot_unref(peer->query);
    strv_free(peer->hears);
    free(peer->subject);
    free(peer);
}

void peer_depart(Peer *peer) {
    for (Departure *departure; (departure = TAILQ_FIRST(&peer->departures));) {
        departure_cancel(departure);
        departure->handler(departure->userdata);
    }
    peer_free(peer);
}

int departure_watch(Departure *departure, const char *name, DepartureHandler *handler, void *userdata) {
    Peer *peer = peer_get(name);
    if (!peer)
        return -ENOMEM;

    *departure = (Departure){peer, handler, userdata};
    TAILQ_INSERT_TAIL(&peer->departures, departure, link);
    return 0;
}

void departure_cancel(Departure *departure) {
    if (departure->peer)
        TAILQ_REMOVE(&departure->peer->departures, departure, link);
    departure->peer = NULL;
}
