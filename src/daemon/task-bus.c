#include "daemon/task-bus.h"

#include <time.h>

#include "base/quantity.h"
#include "base/strv.h"
#include "daemon/approval.h"
#include "daemon/order.h"
#include "daemon/reception.h"
#include "daemon/room.h"
#include "daemon/signals.h"
#include "daemon/task.h"
#include "policy/limit.h"
#include "unit/usage.h"

static int forward(Task *task, sd_bus_message *call, const Caller *caller, Error *error) {
    const Method *method = method_find(sd_bus_message_get_member(call));
    AUTO(draft_done) Draft request = draft_new(method->request, 0);

    draft_text(&request, FIELD_CALLER, caller->name);
    if (method->request == MESSAGE_IMPORT || method->request == MESSAGE_SNAPSHOT)
        room_grant(task, &request);
    int r = method_read(method, call, &request, error);
    return r < 0 ? r : task_forward(task, method, &request, call, error);
}

static int stop(Task *task, sd_bus_message *call, const Caller *caller, Error *error) {
    return task_stop(task, call, error);
}

/* The methods that cordond has a hand in. X(member, roles, signature, argument names, result signature, result names,
 * handler) */
#define DAEMON_METHODS(X) \
    X("Stop", ROLE_RUN, "", "", "", "", stop) \
    X("Subscribe", ROLE_READ, "", "", "", "", signals_subscribe_task) \
    X("Unsubscribe", ROLE_READ, "", "", "", "", signals_subscribe_task) \
    X("RequestApproval", ROLE_RUN, "sa{sv}", "text\0options\0", "bsa{sv}", "approved\0reason\0details\0", \
      approval_request) \
    X("Fork", ROLE_RUN, "a{sv}", "options\0", "so", "id\0task\0", order_fork)

static int on_method(sd_bus_message *call, void *userdata, sd_bus_error *unused) {
    static const struct {
        const char *member;
        Role roles;
        int (*handle)(Task *task, sd_bus_message *call, const Caller *caller, Error *error);
    } methods[] = {
#define X(member, roles, ...) {member, roles, forward},
        TASK_METHODS(X)
#undef X
#define X(member, roles, signature, names, result_signature, result_names, handler) {member, roles, handler},
            DAEMON_METHODS(X)
#undef X
    };
    Task *task = userdata;
    uint64_t began = now_usec(CLOCK_MONOTONIC);
    Caller caller;
    Error error;
    int r = 1;

    for (size_t i = 0; i < ELEMENTSOF(methods); i++)
        if (sd_bus_message_is_method_call(call, NULL, methods[i].member) &&
            (caller_authorize(call, methods[i].roles, &caller, &error) < 0 ||
             manager_get_task(task->manager, &caller, methods[i].roles, task->spec.id, &task, &error) < 0 ||
             methods[i].handle(task, call, &caller, &error) < 0))
            r = caller_refuse(call, &error);
    reception_note_effort(call, began);
    return r;
}

static int append_labels(sd_bus_message *reply, const Task *task) {
    int r = sd_bus_message_open_container(reply, 'a', "{ss}");

    FIELD_FOREACH (value, &task->spec.message) {
        if (r < 0 || value.field != FIELD_LABEL)
            continue;

        AUTO_FREE char *key = strndup(value.data, strcspn(value.data, "="));
        r = key ? sd_bus_message_append(reply, "{ss}", key, value.data + MIN(strlen(key) + 1, value.size)) : -ENOMEM;
    }
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int append_limits(sd_bus_message *reply, const Task *task) {
    Limits limits = limits_from_message(&task->spec.message);

    int r = sd_bus_message_open_container(reply, 'a', "{st}");
    for (Limit limit = 0; limit < LIMIT_COUNT && r >= 0; limit++)
        r = sd_bus_message_append(reply, "{st}", limit_info[limit].name, limits.of[limit]);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int append_usage(sd_bus_message *reply, const Task *task) {
    Ledger ledger = ledger_read(task->spec.id);
    Usage usage = usage_read(&task->spec.message, ledger.started > 0 ? &ledger : &task->ledger);

    int r = sd_bus_message_open_container(reply, 'a', "{st}");
    for (UsageItem item = 0; item < USAGE_COUNT && r >= 0; item++)
        r = sd_bus_message_append(reply, "{st}", usage_keys[item], usage.of[item]);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int append_startup(sd_bus_message *reply, const Task *task) {
    int r = sd_bus_message_open_container(reply, 'a', "{st}");

    for (StartStep step = 0; step < STEP_COUNT && r >= 0; step++)
        r = sd_bus_message_append(reply, "{st}", start_steps[step].key, task->ledger.timeline.usec[step]);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int get_property(sd_bus *bus, const char *path, const char *interface, const char *name, sd_bus_message *reply,
                        void *userdata, sd_bus_error *unused) {
    static const struct {
        const char *name;
        Field field;
    } texts[] = {{"Id", FIELD_TASK},     {"Name", FIELD_NAME},       {"Owner", FIELD_OWNER},
                 {"Agent", FIELD_AGENT}, {"Profile", FIELD_PROFILE}, {"Isolation", FIELD_ISOLATION},
                 {"Image", FIELD_IMAGE}};
    const Task *task = userdata;

    for (size_t i = 0; i < ELEMENTSOF(texts); i++)
        if (streq(name, texts[i].name))
            return sd_bus_message_append(reply, "s", message_text(&task->spec.message, texts[i].field) ?: "");
    if (streq(name, "OwnerUID"))
        return sd_bus_message_append(reply, "u", (uint32_t) message_number(&task->spec.message, FIELD_OWNER_UID, 0));
    if (streq(name, "Unit"))
        return sd_bus_message_append(reply, "s", layout_unit(task->spec.id).text);
    if (streq(name, "State"))
        return sd_bus_message_append(reply, "s", task_state_name(task->ledger.state));
    if (streq(name, "Result"))
        return sd_bus_message_append(reply, "s", task_result_name(task->ledger.result));
    if (streq(name, "Held"))
        return sd_bus_message_append(reply, "b", task->ledger.held && task->ledger.state == TASK_FROZEN);
    if (streq(name, "Warm"))
        return sd_bus_message_append(reply, "b", message_flag(&task->spec.message, FIELD_WARM));
    if (streq(name, "Startup"))
        return append_startup(reply, task);
    if (streq(name, "Labels"))
        return append_labels(reply, task);
    return streq(name, "Limits") ? append_limits(reply, task) : append_usage(reply, task);
}

/* on_method() does the authorising. */
static const sd_bus_vtable vtable[] = {
    SD_BUS_VTABLE_START(0),
#define X(member, roles, request, signature, names, result_signature, result_names, options, arguments, results) \
    SD_BUS_METHOD_WITH_NAMES(member, signature, names, result_signature, result_names, on_method, \
                             SD_BUS_VTABLE_UNPRIVILEGED),
    TASK_METHODS(X)
#undef X
#define X(member, roles, signature, names, result_signature, result_names, handler) \
    SD_BUS_METHOD_WITH_NAMES(member, signature, names, result_signature, result_names, on_method, \
                             SD_BUS_VTABLE_UNPRIVILEGED),
        DAEMON_METHODS(X)
#undef X
            SD_BUS_PROPERTY("Id", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Name", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Owner", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("OwnerUID", "u", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Agent", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Profile", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Unit", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Isolation", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Image", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Warm", "b", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Labels", "a{ss}", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Limits", "a{st}", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("StartTimestamp", "t", NULL, offsetof(Task, ledger.started), SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("Startup", "a{st}", get_property, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_PROPERTY("State", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE),
    SD_BUS_PROPERTY("Result", "s", get_property, 0, SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE),
    SD_BUS_PROPERTY("Held", "b", get_property, 0, SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE),
    SD_BUS_PROPERTY("Usage", "a{st}", get_property, 0, 0),
    SD_BUS_VTABLE_END,
};

static int find(sd_bus *bus, const char *path, const char *interface, void *userdata, void **ret, sd_bus_error *error) {
    const char *id = startswith(path, TASK_PATH_PREFIX "/");
    if (!id)
        return 0;

    /* The reception has refused one that is hidden from the caller. */
    Task *task = manager_find(userdata, id);
    if (!task || !task->announced)
        return sd_bus_error_setf(error, error_bus_name(ERROR_NO_SUCH_TASK), "there is no task \"%.100s\"", id);
    *ret = task;
    return 1;
}

static int enumerate(sd_bus *bus, const char *prefix, void *userdata, char ***ret, sd_bus_error *error) {
    AUTO(strv_freep) char **paths = NULL;
    const Manager *manager = userdata;
    const Task *task;
    Caller caller;

    if (caller_authorize(sd_bus_get_current_message(bus), ROLE_READ, &caller, &(Error){0}) < 0)
        return 0;
    TAILQ_FOREACH (task, &manager->tasks, link)
        if (task->announced && caller_may(&caller, ROLE_READ, manager_owner_of(task)) &&
            strv_append(&paths, task->path.text) < 0)
            return -ENOMEM;
    *ret = TAKE_PTR(paths);
    return 0;
}

int task_bus_register(Manager *manager) {
    int r = sd_bus_add_fallback_vtable(manager->bus, NULL, TASK_PATH_PREFIX, TASK_INTERFACE, vtable, find, manager);

    return r < 0 ? r : sd_bus_add_node_enumerator(manager->bus, NULL, TASK_PATH_PREFIX, enumerate, manager);
}
