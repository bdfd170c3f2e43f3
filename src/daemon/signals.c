#include "daemon/signals.h"

#include "base/strv.h"
#include "daemon/reception.h"
#include "daemon/task.h"

#define SIGNAL_SIZE (2 * KIB)

static int send_copy(Peer *peer, const Task *task, Role roles, sd_bus_message *signal, uint64_t size) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *copy = NULL;
    sd_bus *bus;
    int r;

    if ((r = reception_side_bus(&bus)) < 0 ||
        (r = sd_bus_message_new_signal(bus, &copy, sd_bus_message_get_path(signal),
                                       sd_bus_message_get_interface(signal), sd_bus_message_get_member(signal))) < 0 ||
        (r = sd_bus_message_set_destination(copy, peer->name)) < 0 || (r = sd_bus_message_rewind(signal, true)) < 0 ||
        (r = sd_bus_message_copy(copy, signal, true)) < 0)
        return r;
    return outbox_post(peer, &(Letter){copy, size, .roles = roles, .owner = manager_owner_of(task)}, size, &(Error){0});
}

/* What is plainly not for them is neither charged to them nor kept until they are checked again. */
static bool may_hear(const Peer *peer, const Task *task, Role roles) {
    if (!peer->hears_all && !strv_contains(peer->hears, task->spec.id))
        return false;
    return peer->standing.failure.message[0] || peer->standing.asked != ROLE_ANY ||
           caller_may(&(Caller){peer->tenant->user.uid, .roles = peer->standing.roles}, roles, manager_owner_of(task));
}

int signal_publish(const Task *task, Role roles, sd_bus_message *signal, uint64_t size) {
    Peer *peer;

    /* This seals it, after which it can be read. */
    int r = sd_bus_send(NULL, signal, NULL);
    TAILQ_FOREACH (peer, &reception.peers, link)
        if (r >= 0 && may_hear(peer, task, roles))
            (void) send_copy(peer, task, roles, signal, size + KIB);
    return r;
}

void signal_emit(const Task *task, Role roles, const char *member, const char *types, ...) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *signal = NULL;
    va_list arguments;

    va_start(arguments, types);
    if (sd_bus_message_new_signal(task->manager->bus, &signal, MANAGER_PATH, MANAGER_INTERFACE, member) >= 0 &&
        sd_bus_message_appendv(signal, types, arguments) >= 0)
        (void) signal_publish(task, roles, signal, SIGNAL_SIZE);
    va_end(arguments);
}

void signal_state(const Task *task) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *signal = NULL;
    const Ledger *ledger = &task->ledger;

    if (sd_bus_message_new_signal(task->manager->bus, &signal, task->path.text, "org.freedesktop.DBus.Properties",
                                  "PropertiesChanged") >= 0 &&
        sd_bus_message_append(signal, "sa{sv}as", TASK_INTERFACE, 3, "State", "s", task_state_name(ledger->state),
                              "Result", "s", task_result_name(ledger->result), "Held", "b",
                              ledger->held && ledger->state == TASK_FROZEN, 0) >= 0)
        (void) signal_publish(task, ROLE_READ, signal, SIGNAL_SIZE);
}

/* Root has the broadcast. */
static bool subscribes(sd_bus_message *call, const Caller *caller) {
    return caller->uid != 0 && sd_bus_message_is_method_call(call, NULL, "Subscribe");
}

int signals_subscribe(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    peer_of(call)->hears_all = subscribes(call, caller);
    (void) sd_bus_reply_method_return(call, NULL);
    return 0;
}

/* Those that are gone are left out, so the list is never longer than that of the tasks. */
int signals_subscribe_task(Task *task, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(strv_freep) char **hears = NULL;
    Peer *peer = peer_of(call);
    const Task *other;

    TAILQ_FOREACH (other, &task->manager->tasks, link)
        if ((other == task ? subscribes(call, caller) : strv_contains(peer->hears, other->spec.id)) &&
            strv_append(&hears, other->spec.id) < 0)
            return error_oom(error);
    strv_free(peer->hears);
    peer->hears = TAKE_PTR(hears);
    (void) sd_bus_reply_method_return(call, NULL);
    return 0;
}
