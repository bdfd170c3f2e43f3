#include "daemon/standby.h"

#include <time.h>

#include "base/timer.h"
#include "daemon/pool.h"
#include "daemon/systemd.h"
#include "unit/standby.h"

/* More than the usher waits for the journal. */
#define CLAIM_PATIENCE_USEC (30 * USEC_PER_SEC)
/* Most tasks that come from a pool are over by then, and cost systemd no new description. */
#define DESCRIPTION_DELAY_USEC (2 * USEC_PER_SEC)

static void part(Task *task) {
    Task *partner = TAKE_PTR(task->standby.partner);

    if (partner)
        partner->standby.partner = NULL;
    manager_dispatch(task->manager);
}

static void withdraw(Task *task) {
    task->standby.pool = NULL;
    task->standby.is_ready = false;
    task->standby.usher = link_free(task->standby.usher);
    part(task);
}

void standby_drop(Task *task) {
    if (task_is_live(task))
        systemd_stop_task(task->manager->bus, task->spec.id);
    task->abandoned = true;
    withdraw(task);
}

/* What has failed once would fail again, and whoever stopped it does not want it back. So its pool goes too. */
static void give_up(Task *task, const char *cause) {
    if (task->standby.partner || (task->standby.pool && !task->standby.is_ready))
        log_warning("Task %s, of a pool of the profile %s, has failed: %s", task->spec.id,
                    message_text(&task->spec.message, FIELD_PROFILE), cause);
    if (task->standby.pool)
        pool_drop(task->standby.pool);
    standby_drop(task);
}

static int take_place(Task *task, Task *order) {
    AUTO(draft_done) Draft claim = standby_claim(&order->spec.message);
    AUTO(spec_done) Spec merged = {0};
    Message message;

    int r = draft_seal(&claim, 0);
    if (r >= 0)
        r = (int) message_parse(buffer_data(&claim.buffer), claim.buffer.size, MESSAGE_SIZE_MAX, &message);
    if (r < 0 || (r = standby_merge(&task->spec.message, &message, &merged)) < 0 ||
        (r = task_keep_identity(task, &merged.message)) < 0)
        return r;

    withdraw(task);
    task->standby.is_one = false;
    task->standby.was_one = true;
    if (task_succeed(task, order) < 0 || task_claim(task, &claim) < 0)
        task_fail(task, "its keeper cannot be reached");
    return 0;
}

static int on_usher_message(Link *link, const Message *message, void *userdata) {
    Task *task = userdata;

    if (message->type == MESSAGE_REPLY && task->standby.partner)
        return take_place(task, task->standby.partner);
    give_up(task, message_text(message, FIELD_MESSAGE) ?: "its usher cannot be understood");
    return 0;
}

static void on_usher_close(Link *link, int code, void *userdata) {
    give_up(userdata, "its usher has gone");
}

int standby_meet_usher(Task *task, int fd) {
    Stream stream = stream_new(fd, 64 * KIB, false);

    if (task->standby.pool && !task->standby.usher)
        return link_new(task->manager->event, stream, on_usher_message, on_usher_close, task, &task->standby.usher);
    stream_done(&stream);
    return 0;
}

static void send_claim(Task *task) {
    Draft claim = standby_claim(&task->standby.partner->spec.message);

    if (link_send(task->standby.usher, &claim) < 0)
        give_up(task, "its usher cannot be reached");
}

static int on_unit_changed(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);
    Task *task = userdata;

    task->systemd_call = sd_bus_slot_unref(task->systemd_call);
    if (refusal)
        give_up(task, refusal->message ?: refusal->name);
    else if (task->standby.partner)
        send_claim(task);
    else
        task->standby.is_ready = task->standby.pool;
    manager_dispatch(task->manager);
    return 0;
}

int standby_settle(Task *task) {
    task->timer = sd_event_source_disable_unref(task->timer);
    return task_connect_keeper(task) ?: systemd_restore_priority(task, on_unit_changed);
}

bool standby_can_be_claimed(const Task *task) {
    const Message *spec = &task->spec.message;

    return task->standby.is_ready && task_is_live(task) && !gate_is_behind(&task->gate) &&
           now_usec(CLOCK_MONOTONIC) - task->ticket.since < message_number(spec, FIELD_STANDBY, 0);
}

static int on_claim_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    Task *task = userdata;

    if (task->standby.is_one)
        give_up(task, "its usher does not answer");
    else
        task_fail(task, "its keeper does not answer");
    return 0;
}

void standby_offer(Task *task, Task *order) {
    task->standby.pool = NULL;
    task->standby.is_ready = false;
    task->standby.partner = order;
    order->standby.partner = task;

    int r = timer_set(task->manager->event, &task->timer, CLAIM_PATIENCE_USEC, on_claim_overdue, task);
    if (r >= 0)
        r = systemd_change_limits(task, &order->spec.message, on_unit_changed);
    if (r < 0)
        give_up(task, strerror(-r));
    else if (r == 0)
        send_claim(task);
}

static int on_backstop(sd_event_source *source, uint64_t now, void *userdata) {
    Task *task = userdata;

    systemd_stop_task(task->manager->bus, task->spec.id);
    return 0;
}

/* The unit's RuntimeMaxSec= allows for the wait and for the profile's time limit, which may be far more than the
 * caller's. So we stand behind the keeper's clocks in its place. */
static int on_description_due(sd_event_source *source, uint64_t now, void *userdata) {
    Task *task = userdata;
    uint64_t end = saturating_add(task->ledger.started_monotonic, systemd_backstop(&task->spec.message));

    if (task_is_live(task))
        systemd_describe_task(task);
    return timer_set(task->manager->event, &task->standby.backstop, end == UNLIMITED ? end : end - MIN(end, now),
                     on_backstop, task);
}

void standby_note_running(Task *task) {
    if (message_flag(&task->spec.message, FIELD_WARM))
        (void) timer_set(task->manager->event, &task->standby.backstop, DESCRIPTION_DELAY_USEC, on_description_due,
                         task);
}

void standby_note_leaving(Task *task) {
    if (task->standby.is_one)
        give_up(task, task->failure.message[0] ? task->failure.message : "its unit ended");
}

void standby_done(Task *task) {
    /* Its usher may have put the order's name on it. */
    if (task->standby.partner && !task->standby.is_one)
        standby_drop(task->standby.partner);
    withdraw(task);
    sd_event_source_disable_unref(task->standby.backstop);
}
