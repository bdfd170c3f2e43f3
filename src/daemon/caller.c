#include "daemon/caller.h"

#include <stdio.h>

#include "base/text.h"
#include "base/timer.h"
#include "daemon/authority.h"
#include "daemon/reception.h"

/* dbus-daemon drops a connection that sends it more than 32M. */
#define ANSWER_MAX (31 * MIB)

int caller_authorize(sd_bus_message *call, Role roles, Caller *ret, Error *error) {
    const Peer *peer = peer_of(call);

    if (!peer || !peer->tenant)
        return error_set(error, ERROR_ACCESS_DENIED, "cannot tell who is calling");

    const User *user = &peer->tenant->user;
    Caller caller = {user->uid, .roles = peer->standing.roles, .groups = user->groups};
    snprintf(caller.name, sizeof(caller.name), "%s", user->name);
    if (!caller_has(&caller, roles))
        return authority_deny(peer, roles, error);
    *ret = caller;
    return 0;
}

bool caller_has(const Caller *caller, Role roles) {
    return caller->roles & (roles | ROLE_ADMIN);
}

bool caller_may(const Caller *caller, Role roles, uid_t owner) {
    return caller_has(caller, caller->uid == owner ? roles : roles & ~(Role) ROLE_RUN);
}

int caller_send(sd_bus_message *call, sd_bus_message *reply, uint64_t bytes) {
    const char *signature = sd_bus_message_get_signature(reply, true);
    Letter letter = {reply, bytes};
    Peer *peer = peer_of(call);
    Error error;

    if (!peer || !peer->tenant || sd_bus_message_get_expect_reply(call) <= 0)
        return 0;
    if (bytes > ANSWER_MAX)
        return caller_refuse(call, &(Error){ERROR_LIMIT_EXCEEDED, "the answer is larger than the bus carries"});
    for (; (signature = strchr(signature, 'h')); signature++)
        letter.weight += DESCRIPTOR_WEIGHT;
    return outbox_post(peer, &letter, letter.weight, &error) < 0 ? caller_refuse(call, &error) : 0;
}

static int on_period_over(sd_event_source *source, uint64_t now, void *userdata) {
    Manager *manager = userdata;

    manager->refusal_timer = sd_event_source_disable_unref(manager->refusal_timer);
    refusals_flush(&manager->refusals);
    return 0;
}

void caller_record_refusal(sd_bus_message *call, const Error *error, const char *target) {
    Manager *manager = reception.manager;
    const Peer *peer = peer_of(call);

    if (!peer || !peer->tenant || (target && reception_is_tentative(call)))
        return;

    Refusal refusal = {peer->tenant->user.uid, .error = *error};
    snprintf(refusal.caller, sizeof(refusal.caller), "%s", peer->tenant->user.name);
    snprintf(refusal.member, sizeof(refusal.member), "%s", sd_bus_message_get_member(call));
    snprintf(refusal.target, sizeof(refusal.target), "%s", target ?: "");
    refusals_add(&manager->refusals, &refusal);
    if (!manager->refusal_timer)
        (void) timer_set(manager->event, &manager->refusal_timer, REFUSAL_PERIOD_USEC, on_period_over, manager);
}

int caller_refuse(sd_bus_message *call, const Error *error) {
    AUTO_FREE char *message = text_escaped(error->message);
    bool roles_matter =
        error->kind == ERROR_ACCESS_DENIED || error->kind == ERROR_NO_SUCH_TASK || error->kind == ERROR_ABOVE_CEILING;

    if (roles_matter && reception_is_tentative(call))
        return reception_try_again(call);
    if (error_is_refusal(error))
        caller_record_refusal(call, error, NULL);

    int r = sd_bus_reply_method_error(call, &SD_BUS_ERROR_MAKE_CONST(error_bus_name(error->kind), message));
    /* To sd-bus, 0 from a handler means that it should go on looking for one. */
    return r < 0 ? r : 1;
}
