#include "daemon/reception.h"

#include <time.h>

#include "base/quantity.h"
#include "daemon/authority.h"
#include "daemon/task.h"

/* Calls of one connection that are held. Only those that want no answer get past the bus's own limit. */
#define HELD_MAX 8192
/* This bounds their number for a user, and with it the descriptors that they may have brought. */
#define HELD_WEIGHT_MIN (64 * KIB)
/* Of a name in the D-Bus specification. */
#define NAME_SIZE_MAX 255
/* A handler that took less earns its caller no rest. */
#define REST_MIN_USEC (10 * USEC_PER_MSEC)
#define REST_MAX_USEC (5 * USEC_PER_SEC)

Reception reception;

void reception_wake(void) {
    (void) sd_event_source_set_enabled(reception.waking, SD_EVENT_ONESHOT);
}

void reception_wake_at(uint64_t time) {
    uint64_t set;

    if (sd_event_source_get_enabled(reception.alarm, NULL) > 0 &&
        sd_event_source_get_time(reception.alarm, &set) >= 0 && set <= time)
        return;
    (void) sd_event_source_set_time(reception.alarm, time);
    (void) sd_event_source_set_enabled(reception.alarm, SD_EVENT_ONESHOT);
}

/* What follows "/io/cordon1/task/", or NULL. */
static const char *task_called(sd_bus_message *call) {
    return startswith(sd_bus_message_get_path(call), TASK_PATH_PREFIX "/");
}

/* Those whose answer, if they succeed with ROLE_RUN alone, no further role would change. */
static bool is_about_one_task(sd_bus_message *call) {
    static const char *const members[] = {"Run", "CreateTask", "GetTask"};

    for (size_t i = 0; i < ELEMENTSOF(members); i++)
        if (sd_bus_message_is_method_call(call, MANAGER_INTERFACE, members[i]))
            return true;
    return task_called(call);
}

void reception_note_effort(sd_bus_message *call, uint64_t began) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);
    const Peer *peer = now - began >= REST_MIN_USEC ? peer_of(call) : NULL;

    if (peer && peer->tenant && peer->tenant->user.uid != 0)
        peer->tenant->rests_until = now + MIN(now - began, REST_MAX_USEC);
}

/* If so, every Peer is looked at again when that is over. */
static bool is_resting(const Tenant *tenant) {
    if (tenant->rests_until <= now_usec(CLOCK_MONOTONIC))
        return false;
    reception_wake_at(tenant->rests_until);
    return true;
}

static bool is_cleared(Peer *peer, sd_bus_message *call, bool needs_all_roles) {
    return peer->tenant && !is_resting(peer->tenant) &&
           authority_knows(peer, needs_all_roles || !is_about_one_task(call) ? ROLE_ANY : ROLE_RUN) &&
           outbox_has_room(peer, ANSWER_WEIGHT);
}

/* A refusal is an answer too. Whoever does not read theirs gets no more. */
static void turn_away(Peer *peer, sd_bus_message *call, const Error *error) {
    if (peer && peer->tenant) {
        if (!outbox_has_room(peer, KIB) && peer->outbox.is_stuck) {
            caller_record_refusal(call, error, NULL);
            return;
        }
        outbox_count(peer, KIB);
    }
    (void) caller_refuse(call, error);
}

static int admit(Peer *peer, sd_bus_message *call, uint64_t *weight, Error *error) {
    *weight = peer->tenant->user.uid == 0 ? KIB : call_weigh(call);
    return tenant_admit(peer->tenant, *weight, error);
}

/* One small call of a connection is free, so that a user who is at their limits can still stop a task. */
static int admit_held(Peer *peer, HeldCall *held, Error *error) {
    int r = held->weight > 0 ? 0 : admit(peer, held->call, &held->weight, error);

    if (r < 0 || (held == TAILQ_FIRST(&peer->calls) && held->weight < HELD_WEIGHT_MIN))
        return r;
    return charge_take(&held->charge, peer->tenant, 0, MAX(held->weight, HELD_WEIGHT_MIN), error);
}

static void advance(Peer *peer) {
    Error error;

    TAILQ_FOREACH_SAFE (held, &peer->calls, link)
        if (!peer->tenant && peer->gone)
            peer_drop(peer, held);
        else if (peer->tenant && held->weight == 0 && admit_held(peer, held, &error) < 0) {
            turn_away(peer, held->call, &error);
            peer_drop(peer, held);
        }

    HeldCall *first = TAILQ_FIRST(&peer->calls);
    if (!first && peer->gone) {
        peer_depart(peer);
        /* Its share of what is unread is free now. */
        reception_wake();
        return;
    }
    outbox_flush(peer);
    if (!first || first->released || !is_cleared(peer, first->call, first->needs_all_roles))
        return;
    first->released = sd_bus_enqueue_for_read(reception.manager->bus, first->call) >= 0;
    if (!first->released)
        reception_wake_at(now_usec(CLOCK_MONOTONIC) + 10 * USEC_PER_MSEC);
}

static int on_wake(sd_event_source *source, void *userdata) {
    TAILQ_FOREACH_SAFE (peer, &reception.peers, link)
        advance(peer);
    return 0;
}

static int on_alarm(sd_event_source *source, uint64_t now, void *userdata) {
    return on_wake(source, userdata);
}

static int hold(Peer *peer, sd_bus_message *call, uint64_t weight, Error *error) {
    size_t count = 0;
    HeldCall *held;

    TAILQ_FOREACH (held, &peer->calls, link)
        if (++count >= HELD_MAX)
            return error_set(error, ERROR_BUSY, "%d calls of this connection have not been looked at yet", HELD_MAX);
    if (!(held = peer_hold(peer, call)))
        return error_oom(error);

    held->weight = weight;
    int r = peer->tenant ? admit_held(peer, held, error) : 0;
    if (r < 0)
        peer_drop(peer, held);
    return r;
}

/* sd-bus quotes the names in its errors, and an answer above the bus's limit would end our connection. */
static int check_property_names(sd_bus_message *call, Error *error) {
    const char *name;
    int r = 0;

    if (!sd_bus_message_is_method_call(call, "org.freedesktop.DBus.Properties", NULL))
        return 0;
    for (int i = 0; i < 2 && r >= 0 && sd_bus_message_read(call, "s", &name) > 0; i++)
        if (strlen(name) > NAME_SIZE_MAX)
            r = error_set(error, ERROR_INVALID_ARGUMENT, "the name of an interface or a property has at most %d bytes",
                          NAME_SIZE_MAX);
    return r;
}

/* A task's object, with all its properties, is there only for those who may see it. */
static int check_object(sd_bus_message *call, Error *error) {
    const char *id = task_called(call);
    Caller caller;
    Task *task;

    int r = caller_authorize(call, id ? ROLE_READ : ROLE_ANY, &caller, error);
    if (r >= 0 && id && (r = manager_get_task(reception.manager, &caller, ROLE_READ, id, &task, error)) >= 0 &&
        !streq(task->spec.id, id))
        r = error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"%.100s\"", id);
    return r < 0 ? r : check_property_names(call, error);
}

static int on_message(sd_bus_message *call, void *userdata, sd_bus_error *unused) {
    uint64_t weight = 0;
    Error error;

    if (!sd_bus_message_is_method_call(call, NULL, NULL))
        return 0;

    Peer *peer = peer_get(sd_bus_message_get_sender(call));
    HeldCall *first = peer ? TAILQ_FIRST(&peer->calls) : NULL;
    int r = peer ? 0 : error_oom(&error);

    if (first && first->call == call) {
        /* A call on another of their connections was released with it, and went first. */
        if (is_resting(peer->tenant)) {
            first->released = false;
            return 1;
        }
        weight = first->weight;
        peer_drop(peer, first);
        if (!TAILQ_EMPTY(&peer->calls) || peer->gone)
            reception_wake();
    } else {
        if (r >= 0 && peer->tenant)
            r = admit(peer, call, &weight, &error);
        if (r >= 0 && (first || !is_cleared(peer, call, false)) && (r = hold(peer, call, weight, &error)) >= 0)
            return 1;
        if (r < 0) {
            turn_away(peer, call, &error);
            return 1;
        }
    }

    reception.weight = weight;
    outbox_count(peer, ANSWER_WEIGHT + strlen(sd_bus_message_get_path(call)));
    if (check_object(call, &error) >= 0)
        return 0;
    (void) caller_refuse(call, &error);
    return 1;
}

bool reception_is_handling(sd_bus_message *call) {
    return call == sd_bus_get_current_message(reception.manager->bus);
}

bool reception_is_tentative(sd_bus_message *call) {
    const Peer *peer = peer_of(call);

    return reception_is_handling(call) && peer && peer->tenant && peer->standing.asked != ROLE_ANY;
}

int reception_try_again(sd_bus_message *call) {
    Peer *peer = peer_of(call);

    HeldCall *held = peer_hold(peer, call);
    if (!held)
        return -ENOMEM;
    held->weight = reception.weight;
    held->needs_all_roles = true;
    TAILQ_REMOVE(&peer->calls, held, link);
    TAILQ_INSERT_HEAD(&peer->calls, held, link);
    return 1;
}

/* sd-bus takes any unique name for any well-known one, so the match alone would believe a forgery. */
static int on_name_lost(sd_bus_message *signal, void *userdata, sd_bus_error *unused) {
    const char *name;

    if (!streq(sd_bus_message_get_sender(signal) ?: "", BUS_DRIVER) || sd_bus_message_read(signal, "s", &name) <= 0)
        return 0;

    Peer *peer = peer_find(name);
    if (peer) {
        peer->gone = true;
        reception_wake();
    }
    return 0;
}

static int on_side_name(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *failure = sd_bus_message_get_error(reply);

    if (failure)
        log_warning("Cannot take the bus name " SIGNALS_NAME ": %s", failure->message ?: failure->name);
    return 0;
}

int reception_side_bus(sd_bus **ret) {
    AUTO(sd_bus_close_unrefp) sd_bus *bus = NULL;
    int r;

    if (!reception.side_bus &&
        ((r = sd_bus_open_system(&bus)) < 0 ||
         (r = sd_bus_attach_event(bus, reception.manager->event, SD_EVENT_PRIORITY_NORMAL)) < 0 ||
         (r = sd_bus_set_exit_on_disconnect(bus, true)) < 0 || (r = sd_bus_set_close_on_exit(bus, false)) < 0 ||
         (r = sd_bus_request_name_async(bus, NULL, SIGNALS_NAME, SD_BUS_NAME_QUEUE, on_side_name, NULL)) < 0))
        return r;
    *ret = reception.side_bus = reception.side_bus ?: TAKE_PTR(bus);
    return 0;
}

int reception_start(Manager *manager) {
    int r;

    reception.manager = manager;
    TAILQ_INIT(&reception.peers);
    TAILQ_INIT(&reception.tenants);
    if ((r = sd_event_add_defer(manager->event, &reception.waking, on_wake, NULL)) < 0 ||
        (r = sd_event_add_time(manager->event, &reception.alarm, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_alarm, NULL)) <
            0 ||
        (r = sd_bus_request_name_async(manager->bus, NULL, BROADCAST_NAME, SD_BUS_NAME_QUEUE, NULL, NULL)) < 0 ||
        (r = sd_bus_add_filter(manager->bus, NULL, on_message, NULL)) < 0)
        return r;
    return sd_bus_add_match_async(manager->bus, NULL,
                                  "type='signal',sender='" BUS_DRIVER "',path='" BUS_DRIVER_PATH
                                  "',interface='" BUS_DRIVER "',member='NameOwnerChanged',arg2=''",
                                  on_name_lost, NULL, NULL);
}

void reception_done(void) {
    TAILQ_FOREACH_SAFE (peer, &reception.peers, link)
        peer_free(peer);
    TAILQ_FOREACH_SAFE (tenant, &reception.tenants, link)
        tenant_free(tenant);
    sd_event_source_disable_unref(reception.waking);
    sd_event_source_disable_unref(reception.alarm);
    sd_bus_close_unref(reception.side_bus);
    reception = (Reception){0};
}

bool reception_is_busy(void) {
    const Peer *peer;

    TAILQ_FOREACH (peer, &reception.peers, link)
        if (!TAILQ_EMPTY(&peer->calls) || !TAILQ_EMPTY(&peer->outbox.letters))
            return true;
    return false;
}
