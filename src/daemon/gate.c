#include "daemon/gate.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/secret.h"
#include "daemon/approval.h"
#include "daemon/properties.h"
#include "daemon/task.h"
#include "daemon/vault.h"
#include "policy/egress.h"

#define GATE_MESSAGE_MAX (128 * KIB)

int gate_init(Task *task, Error *error) {
    Gate *gate = &task->gate;

    int r = grants_from_message(&task->spec.message, &gate->grants, error);
    if (r < 0)
        return r;
    gate->minters = calloc(gate->grants.count + 1, sizeof(Minter));
    return gate->minters ? 0 : error_oom(error);
}

static void close_links(Gate *gate) {
    for (size_t i = 0; gate->minters && i < gate->grants.count; i++)
        gate->minters[i].link = link_free(gate->minters[i].link);
    gate->link = link_free(gate->link);
    gate->unanswered = 0;
    stream_done(&gate->waiting);
}

void gate_done(Gate *gate) {
    close_links(gate);
    free(gate->minters);
    grants_done(&gate->grants);
}

void gate_disconnect(Task *task) {
    close_links(&task->gate);
    approvals_drop(task, false);
}

void gate_cut_off(Task *task) {
    log_warning("Stopping the gate of task %s, which does not answer.", task->spec.id);
    unit_stop(task->manager->bus, layout_gate_unit(task->spec.id).text);
    gate_disconnect(task);
}

bool gate_is_behind(const Gate *gate) {
    for (size_t i = 0; i < gate->grants.count; i++)
        if (gate->minters[i].link)
            return true;
    return gate->unanswered > 0;
}

bool gate_owes_answer(const Gate *gate) {
    return gate->link && gate->unanswered > 0;
}

static void send_grant(Task *task, const Grant *grant, const char *value) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_GRANT, 0);
    Gate *gate = &task->gate;

    if (!gate->link && task->phase != PHASE_STARTING)
        return;
    draft_text(&draft, FIELD_SECRET, name_format("%s%s", grant->mint ? "mint." : "", grant->credential).text);
    draft_text(&draft, FIELD_DATA, value);
    if ((gate->link ? link_send(gate->link, &draft) : stream_queue(&gate->waiting, &draft, NULL, 0)) < 0)
        unit_stop(task->manager->bus, layout_gate_unit(task->spec.id).text);
    gate->unanswered++;
}

bool gate_has_secret(const Task *task, const char *credential) {
    for (size_t i = 0; i < task->gate.grants.count; i++)
        if (streq(task->gate.grants.items[i].credential, credential))
            return true;
    return false;
}

void gate_change_secret(Task *task, const char *credential, const char *value) {
    for (size_t i = 0; i < task->gate.grants.count; i++) {
        const Grant *grant = &task->gate.grants.items[i];

        /* What is stored for a minted secret is the minter's own, and no gate's. */
        if (!streq(grant->credential, credential) || (grant->mint && value))
            continue;
        send_grant(task, grant, value);
        if (grant->mint)
            unit_stop(task->manager->bus, layout_mint_unit(task->spec.id, i).text);
        task->gate.minters[i].revoked = true;
    }
}

static void progress(Task *task) {
    Manager *manager = task->manager;

    task_check_ready(task);
    vault_progress(manager);
}

static int on_gate_message(Link *link, const Message *message, void *userdata) {
    Task *task = userdata;

    switch (message->type) {
    case MESSAGE_REPLY:
        task->gate.unanswered -= task->gate.unanswered > 0;
        progress(task);
        return 0;
    case MESSAGE_ASK:
        return approval_add(task, message);
    case MESSAGE_WITHDRAW:
        approval_withdraw(task, message->id);
        return 0;
    default:
        return -EPROTO;
    }
}

static void on_gate_close(Link *link, int code, void *userdata) {
    Task *task = userdata;
    Manager *manager = task->manager;

    /* One that lives on could no longer be told of a revocation. */
    if (code == -ECONNRESET)
        gate_disconnect(task);
    else
        gate_cut_off(task);
    if (task->phase == PHASE_STARTING)
        task_fail(task, "its gate ended");
    vault_progress(manager);
}

int gate_connect(Task *task) {
    Gate *gate = &task->gate;

    if (!egress_needs_inspection(&task->spec.message))
        return 0;

    Stream stream = gate->waiting;
    stream.limit = GATE_MESSAGE_MAX;
    stream.fd = layout_connect(task->spec.id, RUNTIME_GATE);
    if (stream.fd < 0)
        return stream.fd;
    gate->waiting = stream_new(-1, 0, false);
    return link_new(task->manager->event, stream, on_gate_message, on_gate_close, task, &gate->link);
}

static int on_minted(Link *link, const Message *message, void *userdata) {
    Minter *minter = userdata;
    Task *task = minter->task;

    minter->link = link_free(minter->link);
    if (message->type != MESSAGE_GRANT) {
        task_fail(task, message_text(message, FIELD_MESSAGE) ?: "a secret could not be minted");
        return 0;
    }
    if (!minter->revoked)
        send_grant(task, minter->grant, message_text(message, FIELD_DATA));
    progress(task);
    return 0;
}

static void on_minter_close(Link *link, int code, void *userdata) {
    Minter *minter = userdata;

    minter->link = link_free(minter->link);
    task_fail(minter->task, name_format("the minter of the secret %s ended", minter->grant->name).text);
}

int gate_expect_minter(Task *task, size_t index) {
    Minter *minter = &task->gate.minters[index];
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;

    AUTO_CLOSE int theirs = pair[1];
    *minter = (Minter){task, &task->gate.grants.items[index]};
    int r = link_new(task->manager->event, stream_new(pair[0], 2 * SECRET_SIZE_MAX, false), on_minted, on_minter_close,
                     minter, &minter->link);
    return r < 0 ? r : TAKE_FD(theirs);
}
