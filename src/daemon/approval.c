#include "daemon/approval.h"

#include <inttypes.h>
#include <sys/random.h>

#include "base/timer.h"
#include "daemon/signals.h"
#include "daemon/task.h"
#include "policy/limit.h"

#define APPROVALS_PER_TASK_MAX 256
#define TEXT_MAX (16 * KIB)
#define REASON_MAX 1024
/* A request is seen by its task's owner, by auditors and by approvers. */
#define ROLES_SEEING (ROLE_READ | ROLE_APPROVE)

struct Approval {
    Task *task;
    Name id;
    uint64_t number; /* the gate's */
    uint64_t since, expires;
    Buffer body; /* of the MESSAGE_ASK that says what it is about */

    /* Of a framework's action. */
    sd_bus_message *call;
    Charge charge;
    Departure asker;
    sd_event_source *timer;
    TAILQ_ENTRY(Approval) link;
};

typedef struct Decision {
    bool approved, lasting;
    const char *by; /* NULL if nobody decided */
    char reason[REASON_MAX + 1];
} Decision;

static Message subject_of(const Approval *approval) {
    return (Message){.body = buffer_data(&approval->body), .size = approval->body.size};
}

static void approval_free(Approval *approval) {
    Manager *manager = approval->task->manager;

    signal_emit(approval->task, ROLES_SEEING, "ApprovalEnded", "s", approval->id.text);
    TAILQ_REMOVE(&manager->approvals, approval, link);
    sd_event_source_disable_unref(approval->timer);
    departure_cancel(&approval->asker);
    charge_release(&approval->charge);
    sd_bus_message_unref(approval->call);
    buffer_done(&approval->body);
    free(approval);
}

/* The gate has escaped these texts, and sd-bus checks that they are UTF-8. */
static int append_approval(sd_bus_message *message, const Approval *approval) {
    static const struct {
        const char *key;
        Field field;
        bool of_task;
    } keys[] = {
        {"task", FIELD_TASK, true},
        {"name", FIELD_NAME, true},
        {"owner", FIELD_OWNER, true},
        {"agent", FIELD_AGENT, true},
        {"profile", FIELD_PROFILE, true},
        {"host", FIELD_HOST},
        {"port", FIELD_PORT},
        {"rule", FIELD_RULE},
        {"method", FIELD_METHOD},
        {"url", FIELD_URL},
        {"headers", FIELD_HEADERS},
        {"preview", FIELD_PREVIEW},
        {"bytes", FIELD_BYTES},
        {"sha256", FIELD_DIGEST},
        {"text", FIELD_MESSAGE},
    };
    Message subject = subject_of(approval);
    const char *kind = approval->call ? "action" : message_text(&subject, FIELD_METHOD) ? "request" : "connection";
    int r;

    if ((r = sd_bus_message_append(message, "s", approval->id.text)) < 0 ||
        (r = sd_bus_message_open_container(message, 'a', "{sv}")) < 0)
        return r;
    r = sd_bus_message_append(message, "{sv}{sv}{sv}", "kind", "s", kind, "since_usec", "t", approval->since,
                              "expires_usec", "t", approval->expires);
    for (size_t i = 0; i < ELEMENTSOF(keys) && r >= 0; i++) {
        Value value = message_value(keys[i].of_task ? &approval->task->spec.message : &subject, keys[i].field);

        if (value.data && field_type(value.field) == FIELD_TYPE_NUMBER)
            r = sd_bus_message_append(message, "{sv}", keys[i].key, "t", value_number(&value));
        else if (value.data || keys[i].of_task)
            r = sd_bus_message_append(message, "{sv}", keys[i].key, "s", value.data ?: "");
    }
    return r < 0 ? r : sd_bus_message_close_container(message);
}

static int approval_new(Task *task, Name id, const Message *ask, sd_bus_message *call, Approval **ret) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *signal = NULL;
    Manager *manager = task->manager;
    Approval *approval;
    size_t count = 0;
    int r;

    TAILQ_FOREACH (approval, &manager->approvals, link) {
        /* An approver who has read one thing must not be made to decide on another. */
        if (streq(approval->id.text, id.text))
            return -EEXIST;
        count += approval->task == task;
    }
    if (count >= APPROVALS_PER_TASK_MAX)
        return -EBUSY;

    approval = malloc(sizeof(Approval));
    if (!approval)
        return -ENOMEM;
    *approval = (Approval){task, id, ask->id, now_usec(CLOCK_REALTIME), .call = sd_bus_message_ref(call)};
    approval->expires = saturating_add(approval->since, message_number(ask, FIELD_TIMEOUT, UNLIMITED));
    buffer_append(&approval->body, ask->body, ask->size);
    TAILQ_INSERT_TAIL(&manager->approvals, approval, link);

    if ((r = approval->body.failed ? -ENOMEM : 0) < 0 ||
        (r = sd_bus_message_new_signal(manager->bus, &signal, MANAGER_PATH, MANAGER_INTERFACE, "ApprovalRequested")) <
            0 ||
        (r = append_approval(signal, approval)) < 0 ||
        (r = signal_publish(task, ROLES_SEEING, signal, ask->size + KIB)) < 0) {
        approval_free(approval);
        return r;
    }
    *ret = approval;
    return 0;
}

static int tell_gate(Task *task, uint64_t number, const Decision *decision) {
    Draft draft = draft_new(MESSAGE_DECISION, number);

    draft_number(&draft, FIELD_APPROVED, decision->approved);
    draft_number(&draft, FIELD_LASTING, decision->lasting);
    draft_text(&draft, FIELD_CALLER, decision->by);
    draft_text(&draft, FIELD_MESSAGE, isempty(decision->reason) ? NULL : decision->reason);
    return link_send(task->gate.link, &draft);
}

int approval_add(Task *task, const Message *ask) {
    Approval *approval;

    int r = approval_new(task, name_format("%s-%" PRIu64, task->spec.id, ask->id), ask, NULL, &approval);
    if (r == -EEXIST)
        return r;
    return r < 0 ? tell_gate(task, ask->id, &(Decision){.reason = "the request could not be queued"}) : 0;
}

void approval_withdraw(Task *task, uint64_t number) {
    TAILQ_FOREACH_SAFE (approval, &task->manager->approvals, link)
        if (approval->task == task && !approval->call && approval->number == number)
            approval_free(approval);
}

/* The gate records its own. */
static void record_action(const Approval *approval, const char *verdict, const char *caller, Record *record) {
    Message subject = subject_of(approval);

    record_text(record, "CORDON_REQUEST", approval->id.text);
    record_text(record, "CORDON_VERDICT", verdict);
    record_text(record, "CORDON_RULE", "RequestApproval");
    record_text(record, "CORDON_NOTE", message_text(&subject, FIELD_MESSAGE));
    record_text(record, "CORDON_CALLER", caller);
    journal_write(approval->task->journal, record);
}

static void settle_action(Approval *approval, const Decision *decision) {
    Record record = record_new(AUDIT_APPROVAL, "Request %s was %s%s%s%s%s.", approval->id.text,
                               decision->approved ? "approved" : "denied", decision->by ? " by " : "",
                               decision->by ?: "", isempty(decision->reason) ? "" : ": ", decision->reason);

    if (!decision->approved)
        record.priority = LOG_WARNING;
    record_text(&record, "CORDON_REASON", isempty(decision->reason) ? NULL : decision->reason);
    record_action(approval, decision->approved ? "allow" : "deny", decision->by, &record);
    (void) sd_bus_reply_method_return(approval->call, "bsa{sv}", decision->approved, decision->reason, 2, "request",
                                      "s", approval->id.text, "decided_by", "s", decision->by ?: "");
    approval_free(approval);
}

void approvals_drop(Task *task, bool all) {
    TAILQ_FOREACH_SAFE (approval, &task->manager->approvals, link)
        if (approval->task == task && !approval->call)
            approval_free(approval);
        else if (approval->task == task && all)
            settle_action(approval, &(Decision){.reason = "the task or cordond ended"});
}

static int on_timeout(sd_event_source *source, uint64_t now, void *userdata) {
    settle_action(userdata, &(Decision){.reason = "nobody answered in time"});
    return 0;
}

static void on_asker_gone(void *userdata) {
    settle_action(userdata, &(Decision){.reason = "whoever asked has gone"});
}

static int on_request_option(const Option *option, void *userdata, Error *error) {
    uint64_t *timeout = userdata;
    const char *value;

    if (!streq(option->name, "TimeoutSec"))
        return option_refuse(&(Spelling){.nearest = "TimeoutSec"}, error);

    int r = option_single(option, &value, error);
    return r < 0 ? r : quantity_parse_within(QUANTITY_TIME, value, USEC_PER_MSEC, *timeout, timeout, error);
}

static int read_action(const Task *task, sd_bus_message *call, Draft *ask, Error *error) {
    uint64_t timeout = limits_from_message(&task->spec.message).of[LIMIT_APPROVAL];
    const char *text;

    int r = sd_bus_message_read(call, "s", &text);
    if (r < 0)
        return error_errno(error, r, "cannot read the text");
    if (isempty(text) || strlen(text) > TEXT_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the text is empty, or longer than 16K");
    r = options_read(call, on_request_option, &timeout, error);
    if (r < 0)
        return r;

    AUTO_FREE char *escaped = text_escaped(text);
    draft_text(ask, FIELD_MESSAGE, escaped);
    draft_number(ask, FIELD_TIMEOUT, timeout);
    return !escaped || draft_seal(ask, 0) < 0 ? error_oom(error) : 0;
}

int approval_request(Task *task, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_ASK, 0);
    AUTO(charge_release) Charge charge = {0};
    Manager *manager = task->manager;
    Approval *approval;
    uint32_t random = 0;
    Message ask;

    if (task->ledger.state == TASK_ENDED)
        return error_set(error, ERROR_TASK_ENDED, "task %s %s", task->spec.id, task_result_phrase(task->ledger.result));

    int r = read_action(task, call, &draft, error);
    if (r < 0 || (r = charge_call(&charge, call, error)) < 0)
        return r;
    /* Random, since a count would start again with cordond, and an old ID would then name a new request. */
    if (getrandom(&random, sizeof(random), 0) < 0 ||
        message_parse(buffer_data(&draft.buffer), draft.buffer.size, MESSAGE_SIZE_MAX, &ask) <= 0)
        r = -EIO;
    if (r >= 0 && !task->journal)
        r = journal_new(JOURNAL_SOCKET, "cordond", &task->spec.message, manager->event, &task->journal);
    if (r >= 0)
        r = approval_new(task, name_format("%s-a%08x", task->spec.id, random), &ask, call, &approval);
    if (r == -EBUSY)
        return error_set(error, ERROR_BUSY, "%d requests of this task are waiting, which is the limit",
                         APPROVALS_PER_TASK_MAX);
    if (r < 0)
        return error_errno(error, r, "cannot queue the request");
    approval->charge = charge;
    charge = (Charge){0};

    Record record = record_new(AUDIT_APPROVAL, "%s asks for approval %s: %s", caller->name, approval->id.text,
                               message_text(&ask, FIELD_MESSAGE));
    record_action(approval, "ask", caller->name, &record);
    if (timer_set(manager->event, &approval->timer, message_number(&ask, FIELD_TIMEOUT, 0), on_timeout, approval) < 0 ||
        departure_watch(&approval->asker, sd_bus_message_get_sender(call), on_asker_gone, approval) < 0)
        on_asker_gone(approval);
    return 0;
}

static int on_decision_option(const Option *option, void *userdata, Error *error) {
    Decision *decision = userdata;
    const char *valid = decision->approved ? "ForTask" : "Reason", *value;
    uint64_t lasting = 0;

    if (!streq(option->name, valid))
        return option_refuse(&(Spelling){.nearest = valid}, error);

    int r = option_single(option, &value, error);
    if (r >= 0 && decision->approved)
        r = quantity_parse(QUANTITY_BOOLEAN, value, &lasting, error);
    else if (r >= 0 && strlen(value) > REASON_MAX)
        r = error_set(error, ERROR_INVALID_ARGUMENT, "the reason is longer than %d bytes", REASON_MAX);
    else if (r >= 0)
        memcpy(decision->reason, value, strlen(value) + 1);
    decision->lasting = lasting;
    return r;
}

int approval_decide(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    Decision decision = {.approved = sd_bus_message_is_method_call(call, NULL, "Approve"), .by = caller->name};
    Approval *approval;
    const char *id;

    int r = sd_bus_message_read(call, "s", &id);
    if (r < 0)
        return error_errno(error, r, "cannot read the ID");
    r = options_read(call, on_decision_option, &decision, error);
    if (r < 0)
        return r;

    TAILQ_FOREACH (approval, &manager->approvals, link)
        if (streq(approval->id.text, id))
            break;
    if (!approval)
        return error_set(error, ERROR_NO_SUCH_APPROVAL,
                         "no request \"%.100s\" is waiting; it may have been decided, or have timed out", id);
    if (decision.approved && caller->uid == manager_owner_of(approval->task) &&
        message_flag(&approval->task->spec.message, FIELD_OTHER_APPROVER))
        return error_set(error, ERROR_ACCESS_DENIED,
                         "profile %s has SelfApproval=no, so someone other than the task's owner has to approve %s",
                         message_text(&approval->task->spec.message, FIELD_PROFILE), id);
    if (approval->call && decision.lasting)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a framework's action can be approved only once");

    if (approval->call)
        settle_action(approval, &decision);
    else if ((r = tell_gate(approval->task, approval->number, &decision)) < 0)
        return error_errno(error, r, "cannot reach the task's gate");
    else
        approval_free(approval);
    (void) sd_bus_reply_method_return(call, NULL);
    return 0;
}

int approval_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const Approval *approval;
    size_t size = 0;

    int r = sd_bus_message_new_method_return(call, &reply);
    if (r >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(sa{sv})");
    TAILQ_FOREACH (approval, &manager->approvals, link) {
        if (!caller_may(caller, ROLES_SEEING, manager_owner_of(approval->task)))
            continue;
        /* The oldest, as many as the bus carries. */
        size += approval->body.size + KIB;
        if (r >= 0 && size < 24 * MIB && (r = sd_bus_message_open_container(reply, 'r', "sa{sv}")) >= 0 &&
            (r = append_approval(reply, approval)) >= 0)
            r = sd_bus_message_close_container(reply);
    }
    if (r >= 0 && (r = sd_bus_message_close_container(reply)) >= 0)
        r = caller_send(call, reply, MIN(size, 24 * MIB));
    return r < 0 ? error_errno(error, r, "cannot list the requests") : 0;
}
