#include "daemon/authority.h"

#include <time.h>

#include "base/quantity.h"
#include "daemon/reception.h"

/* How long an answer holds. */
#define STANDING_USEC (5 * USEC_PER_SEC)
/* Less than busctl's, so that its user hears the cause. */
#define POLKIT_PATIENCE_USEC (20 * USEC_PER_SEC)
/* Each has up to four calls in flight, and dbus-daemon allows a connection 128. */
#define CHECKS_MAX 16

#define POLKIT "org.freedesktop.PolicyKit1"

/* policy/io.cordon1.policy declares the actions, and policy/50-cordon.rules grants them to the groups. */
static const struct {
    Role role;
    const char *action, *group;
} actions[] = {
    {ROLE_RUN, "io.cordon1.run", "cordon"},
    {ROLE_AUDIT, "io.cordon1.audit", "cordon-audit"},
    {ROLE_APPROVE, "io.cordon1.approve", "cordon-approve"},
    {ROLE_ADMIN, "io.cordon1.admin", "cordon-admin"},
};

struct Check {
    Peer *peer;
    Standing standing;
    sd_bus_slot *calls[ELEMENTSOF(actions)];
    UserLookup *lookup;
};

static bool is_recent(uint64_t time) {
    return time > 0 && now_usec(CLOCK_MONOTONIC) - time < STANDING_USEC;
}

void authority_forget(Peer *peer) {
    Check *check = peer->tenant->check;

    if (!check || check->peer != peer)
        return;
    for (size_t i = 0; i < ELEMENTSOF(actions); i++)
        sd_bus_slot_unref(check->calls[i]);
    user_lookup_free(check->lookup);
    free(check);
    peer->tenant->check = NULL;
    reception.checks--;
    reception_wake();
}

/* Each cordonctl is a new connection, and polkit takes longer than a command does. So a yes to ROLE_RUN also holds for
 * connections that polkit could not tell from the one that got it, and ends at the same time. */
static void share_standing(const Peer *peer) {
    Tenant *tenant = peer->tenant;

    free(tenant->runner);
    tenant->runner = peer->subject && (peer->standing.roles & ROLE_RUN) ? strdup(peer->subject) : NULL;
    tenant->runner_time = peer->standing.time;
}

static bool borrow_standing(Peer *peer) {
    const Tenant *tenant = peer->tenant;

    if (!peer->subject || !tenant->runner || !streq(tenant->runner, peer->subject) || !is_recent(tenant->runner_time))
        return false;
    peer->standing = (Standing){ROLE_RUN, ROLE_RUN, tenant->runner_time};
    return true;
}

/* For all who wait behind it too, or each would wait as long again. */
static void fail(Peer *peer, const Error *error) {
    Peer *other;

    TAILQ_FOREACH (other, &reception.peers, link)
        if (other == peer || (other->tenant == peer->tenant && !peer->gone && !TAILQ_EMPTY(&other->calls) &&
                              !is_recent(other->standing.time)))
            other->standing = (Standing){0, ROLE_ANY, now_usec(CLOCK_MONOTONIC), *error};
    share_standing(peer);
    authority_forget(peer);
    reception_wake();
}

static void conclude(Check *check) {
    for (size_t i = 0; i < ELEMENTSOF(actions); i++)
        if (check->calls[i])
            return;
    if (check->lookup)
        return;

    check->standing.time = now_usec(CLOCK_MONOTONIC);
    check->peer->standing = check->standing;
    share_standing(check->peer);
    authority_forget(check->peer);
}

static int on_verdict(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *failure = sd_bus_message_get_error(reply);
    const sd_bus_slot *slot = sd_bus_get_current_slot(sd_bus_message_get_bus(reply));
    Check *check = userdata;
    int authorized = false;
    Error error;

    if (failure || sd_bus_message_enter_container(reply, 'r', "bba{ss}") < 0 ||
        sd_bus_message_read(reply, "b", &authorized) < 0) {
        error_format(&error, ERROR_FAILED,
                     "polkit does not answer; install polkitd, or see \"systemctl status polkit\" (%.300s)",
                     failure ? failure->message ?: failure->name : "its answer cannot be read");
        fail(check->peer, check->peer->gone ? &(Error){ERROR_FAILED, "the caller has left the bus"} : &error);
        return 0;
    }

    for (size_t i = 0; i < ELEMENTSOF(actions); i++)
        if (check->calls[i] == slot) {
            check->calls[i] = sd_bus_slot_unref(check->calls[i]);
            check->standing.roles |= authorized ? actions[i].role : 0;
        }
    conclude(check);
    return 0;
}

static void on_user(User *user, const Error *error, void *userdata) {
    Check *check = userdata;

    check->lookup = user_lookup_free(check->lookup);
    if (!user) {
        fail(check->peer, error);
        return;
    }
    tenant_set_user(check->peer->tenant, user);
    conclude(check);
}

/* The subject is the connection, never a PID, which could be another process's by now. Nobody is asked for a password.
 */
static int ask_polkit(Check *check, size_t index) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *call = NULL;
    sd_bus *bus;
    int r;

    if ((r = reception_side_bus(&bus)) < 0 ||
        (r = sd_bus_message_new_method_call(bus, &call, POLKIT, "/org/freedesktop/PolicyKit1/Authority",
                                            POLKIT ".Authority", "CheckAuthorization")) < 0 ||
        (r = sd_bus_message_append(call, "(sa{sv})sa{ss}us", "system-bus-name", 1, "name", "s", check->peer->name,
                                   actions[index].action, 0, 0U, "")) < 0)
        return r;
    return sd_bus_call_async(bus, &check->calls[index], call, on_verdict, check, POLKIT_PATIENCE_USEC);
}

static int begin(Peer *peer, Role roles, Error *error) {
    Tenant *tenant = peer->tenant;
    int r = 0;

    Check *check = tenant->check = calloc(1, sizeof(Check));
    if (!check)
        return error_oom(error);
    reception.checks++;
    check->peer = peer;
    check->standing.asked = roles;

    for (size_t i = 0; i < ELEMENTSOF(actions) && r >= 0; i++)
        if (roles & actions[i].role)
            r = ask_polkit(check, i);
    if (r < 0)
        return error_errno(error, r, "cannot ask polkit");
    if (is_recent(tenant->looked_up))
        return 0;
    return user_lookup_new(reception.manager->event, NULL, tenant->user.uid, on_user, check, &check->lookup, error);
}

bool authority_knows(Peer *peer, Role roles) {
    bool recent = is_recent(peer->standing.time);
    Error error;

    if (peer->tenant->user.uid == 0) {
        peer->standing.roles = peer->standing.asked = ROLE_ANY;
        return true;
    }
    /* To whoever lacks ROLE_RUN, the other roles make the difference. */
    if (peer->standing.time > 0 && !(peer->standing.roles & ROLE_RUN))
        roles = ROLE_ANY;
    if (recent && (peer->standing.asked & roles) == roles)
        return true;
    if (roles == ROLE_RUN && borrow_standing(peer))
        return true;

    if (!peer->tenant->check && reception.checks < CHECKS_MAX && begin(peer, roles, &error) < 0)
        fail(peer, &error);
    return false;
}

int authority_deny(const Peer *peer, Role roles, Error *error) {
    const char *name = peer->tenant->user.name;
    AUTO(buffer_done) Buffer needed = {0};

    if (peer->standing.failure.message[0])
        return error_set(error, ERROR_ACCESS_DENIED,
                         "access denied: the roles of %s cannot be checked, so only root may call: %s", name,
                         peer->standing.failure.message);

    for (size_t i = 0; i < ELEMENTSOF(actions); i++)
        if (actions[i].role & (roles | ROLE_ADMIN))
            buffer_printf(&needed, "%s%s",
                          needed.size == 0                ? ""
                          : actions[i].role == ROLE_ADMIN ? " or "
                                                          : ", ",
                          actions[i].group);
    return error_set(error, ERROR_ACCESS_DENIED, "access denied: %s is neither root nor in the group %s", name,
                     buffer_data(&needed));
}
