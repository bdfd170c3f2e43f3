#include "daemon/manager-bus.h"

#include <time.h>

#include "base/quantity.h"
#include "daemon/approval.h"
#include "daemon/block.h"
#include "daemon/image.h"
#include "daemon/order.h"
#include "daemon/pool.h"
#include "daemon/quota.h"
#include "daemon/reader.h"
#include "daemon/reception.h"
#include "daemon/signals.h"
#include "daemon/task.h"
#include "daemon/vault.h"
#include "daemon/volume.h"

static int get_task(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    const char *id;
    Task *task;

    int r = sd_bus_message_read(call, "s", &id);
    if (r < 0)
        return error_errno(error, r, "cannot read the ID");

    r = manager_get_task(manager, caller, ROLE_READ, id, &task, error);
    if (r < 0)
        return r;
    (void) sd_bus_reply_method_return(call, "o", task->path.text);
    return 0;
}

static int list_tasks(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    uint64_t size = 0;
    const Task *task;

    int r = sd_bus_message_new_method_return(call, &reply);
    if (r >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(ssssso)");
    TAILQ_FOREACH (task, &manager->tasks, link) {
        const Message *spec = &task->spec.message;

        if (r < 0 || !task->announced || !caller_may(caller, ROLE_READ, manager_owner_of(task)))
            continue;
        size += 2 * sizeof(Name);
        r = sd_bus_message_append(reply, "(ssssso)", task->spec.id, message_text(spec, FIELD_NAME) ?: "",
                                  task_state_name(task->ledger.state), message_text(spec, FIELD_OWNER),
                                  message_text(spec, FIELD_PROFILE), task->path.text);
    }
    if (r >= 0 && (r = sd_bus_message_close_container(reply)) >= 0)
        r = caller_send(call, reply, size);
    return r < 0 ? error_errno(error, r, "cannot list the tasks") : 0;
}

/* X(member, roles, signature, argument names, result signature, result names, handler) */
#define MANAGER_METHODS(X) \
    X("Run", ROLE_RUN, "sasa{sv}", "profile\0argv\0options\0", "issa{sv}", "status\0stdout\0stderr\0details\0", \
      order_place) \
    X("CreateTask", ROLE_RUN, "sa{sv}", "profile\0options\0", "so", "id\0task\0", order_place) \
    X("GetTask", ROLE_READ, "s", "id\0", "o", "task\0", get_task) \
    X("ListTasks", ROLE_READ, "", "", "a(ssssso)", "tasks\0", list_tasks) \
    X("ListQuotas", ROLE_READ, "", "", "a(sua{st}a{st})", "quotas\0", quota_list) \
    X("ListPools", ROLE_READ, "", "", "a(susssttas)", "pools\0", pools_list) \
    X("DropPools", ROLE_RUN, "", "", "", "", pools_empty) \
    X("OpenAudit", ROLE_READ, "sa{sv}", "task\0options\0", "h", "records\0", reader_call) \
    X("ReadAudit", ROLE_READ, "sa{sv}", "task\0options\0", "sa{sv}", "records\0details\0", reader_call) \
    X("ReadMetrics", ROLE_READ, "", "", "s", "text\0", reader_call) \
    X("SetSecret", ROLE_RUN, "ss", "name\0value\0", "", "", vault_set) \
    X("RemoveSecret", ROLE_RUN, "s", "name\0", "", "", vault_remove) \
    X("ListSecrets", ROLE_RUN, "", "", "a(st)", "secrets\0", vault_list) \
    X("SetProfileSecret", ROLE_ADMIN, "ss", "name\0value\0", "", "", vault_set) \
    X("RemoveProfileSecret", ROLE_ADMIN, "s", "name\0", "", "", vault_remove) \
    X("ListProfileSecrets", ROLE_AUDIT, "", "", "a(st)", "secrets\0", vault_list) \
    X("Block", ROLE_ADMIN, "ssa{sv}", "kind\0name\0options\0", "", "", block_add) \
    X("Unblock", ROLE_ADMIN, "ss", "kind\0name\0", "b", "was_blocked\0", block_remove) \
    X("ListBlocks", ROLE_AUDIT, "", "", "a(sssts)", "blocks\0", block_list) \
    X("Subscribe", ROLE_ANY, "", "", "", "", signals_subscribe) \
    X("Unsubscribe", ROLE_ANY, "", "", "", "", signals_subscribe) \
    X("CreateVolume", ROLE_RUN, "sa{sv}", "name\0options\0", "", "", volume_create) \
    X("RemoveVolume", ROLE_RUN, "sa{sv}", "name\0options\0", "", "", volume_remove) \
    X("ListVolumes", ROLE_READ, "", "", "a(suttas)", "volumes\0", volume_list) \
    X("ImportImage", ROLE_ADMIN, "ssa{sv}", "name\0source\0options\0", "sa{sv}", "digest\0details\0", image_import) \
    X("ImportImageFd", ROLE_ADMIN, "ssha{sv}", "name\0source\0fd\0options\0", "sa{sv}", "digest\0details\0", \
      image_import) \
    X("CommitImage", ROLE_ADMIN, "ssa{sv}", "name\0task\0options\0", "sa{sv}", "digest\0details\0", image_import) \
    X("ListImports", ROLE_ADMIN, "", "", "a(sttt)", "imports\0", image_list_imports) \
    X("ListImages", ROLE_READ, "", "", "a(sa{sv})a{sv}", "images\0store\0", image_list) \
    X("RemoveImage", ROLE_ADMIN, "s", "name\0", "", "", image_remove) \
    X("PruneImages", ROLE_ADMIN, "a{sv}", "options\0", "tt", "removed\0freed\0", image_prune) \
    X("ListApprovals", ROLE_ANY, "", "", "a(sa{sv})", "requests\0", approval_list) \
    X("Approve", ROLE_APPROVE, "sa{sv}", "id\0options\0", "", "", approval_decide) \
    X("Deny", ROLE_APPROVE, "sa{sv}", "id\0options\0", "", "", approval_decide)

static int refuse(Manager *manager, sd_bus_message *call, Error *error) {
    if (error->kind == ERROR_HOST_DISK_FULL && pools_drop(manager, NULL))
        error_prefix(error, "try again in a moment, when the pools have given up their room");
    return caller_refuse(call, error);
}

static int on_method(sd_bus_message *call, void *userdata, sd_bus_error *unused) {
    static const struct {
        const char *member;
        Role roles;
        int (*handle)(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
    } methods[] = {
#define X(member, roles, signature, names, result_signature, result_names, handler) {member, roles, handler},
        MANAGER_METHODS(X)
#undef X
    };
    uint64_t began = now_usec(CLOCK_MONOTONIC);
    Caller caller;
    Error error;
    int r = 1;

    for (size_t i = 0; i < ELEMENTSOF(methods); i++)
        if (sd_bus_message_is_method_call(call, NULL, methods[i].member) &&
            (caller_authorize(call, methods[i].roles, &caller, &error) < 0 ||
             methods[i].handle(userdata, call, &caller, &error) < 0))
            r = refuse(userdata, call, &error);
    reception_note_effort(call, began);
    return r;
}

static int get_version(sd_bus *bus, const char *path, const char *interface, const char *name, sd_bus_message *reply,
                       void *userdata, sd_bus_error *unused) {
    return sd_bus_message_append(reply, "s", CORDON_VERSION);
}

/* on_method() does the authorising. */
static const sd_bus_vtable vtable[] = {
    SD_BUS_VTABLE_START(0),
#define X(member, roles, signature, names, result_signature, result_names, handler) \
    SD_BUS_METHOD_WITH_NAMES(member, signature, names, result_signature, result_names, on_method, \
                             SD_BUS_VTABLE_UNPRIVILEGED),
    MANAGER_METHODS(X)
#undef X
        SD_BUS_SIGNAL_WITH_NAMES("TaskNew", "so", "id\0task\0", 0),
    SD_BUS_SIGNAL_WITH_NAMES("TaskRemoved", "sos", "id\0task\0result\0", 0),
    SD_BUS_SIGNAL_WITH_NAMES("EgressDenied", "ssqs", "id\0host\0port\0rule\0", 0),
    SD_BUS_SIGNAL_WITH_NAMES("ApprovalRequested", "sa{sv}", "id\0details\0", 0),
    SD_BUS_SIGNAL_WITH_NAMES("ApprovalEnded", "s", "id\0", 0),
    SD_BUS_PROPERTY("Version", "s", get_version, 0, SD_BUS_VTABLE_PROPERTY_CONST),
    SD_BUS_VTABLE_END,
};

int manager_bus_register(Manager *manager) {
    return sd_bus_add_object_vtable(manager->bus, NULL, MANAGER_PATH, MANAGER_INTERFACE, vtable, manager);
}
