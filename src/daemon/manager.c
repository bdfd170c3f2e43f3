#include "daemon/manager.h"

#include <dirent.h>

#include "daemon/block.h"
#include "daemon/import.h"
#include "daemon/manager-bus.h"
#include "daemon/pool.h"
#include "daemon/reader.h"
#include "daemon/reception.h"
#include "daemon/restart.h"
#include "daemon/task-bus.h"
#include "daemon/task.h"
#include "daemon/vault.h"
#include "daemon/volume.h"
#include "policy/name.h"

void manager_record(Record *record, void *userdata) {
    const Manager *manager = userdata;

    journal_write(manager->journal, record);
}

Task *manager_find(const Manager *manager, const char *id) {
    Task *task;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (streq(task->spec.id, id))
            break;
    return task;
}

static bool has_name(const Task *task, const char *name) {
    return name[0] && streq(message_text(&task->spec.message, FIELD_NAME) ?: "", name);
}

Task *manager_find_named(const Manager *manager, uid_t owner, const char *name) {
    Task *task, *found = NULL;

    TAILQ_FOREACH (task, &manager->tasks, link)
        if (has_name(task, name) && manager_owner_of(task) == owner && (!found || task_is_live(task)))
            found = task;
    return found;
}

uid_t manager_owner_of(const Task *task) {
    return (uid_t) message_number(&task->spec.message, FIELD_OWNER_UID, 0);
}

static int find_anyones(const Manager *manager, const char *name, Task **ret, Error *error) {
    const Task *task, *first = NULL;

    TAILQ_FOREACH (task, &manager->tasks, link) {
        if (!task->announced || !has_name(task, name))
            continue;
        if (first && manager_owner_of(first) != manager_owner_of(task))
            return error_set(error, ERROR_INVALID_ARGUMENT,
                             "several users have a task named \"%s\", such as %s and %s; give an ID", name,
                             first->spec.id, task->spec.id);
        first = task;
    }
    *ret = first ? manager_find_named(manager, manager_owner_of(first), name) : NULL;
    return 0;
}

int manager_get_task(const Manager *manager, const Caller *caller, Role roles, const char *id, Task **ret,
                     Error *error) {
    Task *by_id = manager_find(manager, id);
    bool is_hidden = by_id && !caller_may(caller, ROLE_READ, manager_owner_of(by_id));
    Task *task = by_id && !is_hidden ? by_id : manager_find_named(manager, caller->uid, id);
    sd_bus_message *call = sd_bus_get_current_message(manager->bus);

    /* Anyone can see an ID. Whoever took it as a name would get the calls for that task once it has gone. */
    if (!task && caller_has(caller, ROLE_AUDIT) && !task_id_is_valid(id) && find_anyones(manager, id, &task, error) < 0)
        return -EINVAL;
    if (!task && is_hidden && call)
        caller_record_refusal(call, &(Error){ERROR_NO_SUCH_TASK, "the task is another user's"}, id);
    if (!task || !task->announced || !caller_may(caller, ROLE_READ, manager_owner_of(task)))
        return error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"%.100s\"", id);
    if (!caller_may(caller, roles, manager_owner_of(task)))
        return error_set(error, ERROR_ACCESS_DENIED,
                         "access denied: task %s is another user's, and you may only look at it", task->spec.id);
    *ret = task;
    return 0;
}

/* systemd removes a runtime directory as the last step of a unit's end. */
static int on_runtime_change(sd_event_source *source, const struct inotify_event *event, void *userdata) {
    Manager *manager = userdata;

    TAILQ_FOREACH_SAFE (task, &manager->tasks, link)
        task_check_gone(task);
    return 0;
}

static void insert_by_age(Manager *manager, Task *task) {
    Task *younger;

    TAILQ_FOREACH (younger, &manager->tasks, link)
        if (younger->ledger.started > task->ledger.started) {
            TAILQ_REMOVE(&manager->tasks, task, link);
            TAILQ_INSERT_BEFORE(younger, task, link);
            return;
        }
}

static int recover(Manager *manager, Error *error) {
    int r = sd_event_add_inotify(manager->event, NULL, CORDON_RUNTIME_DIR, IN_DELETE, on_runtime_change, manager);
    if (r < 0)
        return error_errno(error, r, "cannot watch " CORDON_RUNTIME_DIR);

    DIR *directory = opendir(CORDON_RUNTIME_DIR);
    if (!directory)
        return error_errno(error, errno, "cannot read " CORDON_RUNTIME_DIR);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        Task *task = task_id_is_valid(entry->d_name) ? task_recover(manager, entry->d_name) : NULL;

        if (task)
            insert_by_age(manager, task);
    }
    closedir(directory);
    return on_runtime_change(NULL, NULL, manager);
}

int manager_start(Manager *manager, Error *error) {
    int r;

    TAILQ_INIT(&manager->tasks);
    TAILQ_INIT(&manager->approvals);
    TAILQ_INIT(&manager->changes);
    TAILQ_INIT(&manager->blockings);
    manager->refusals = (Refusals){manager_record, manager};
    TAILQ_INIT(&manager->imports);
    TAILQ_INIT(&manager->readers);
    TAILQ_INIT(&manager->pools.all);
    TAILQ_INIT(&manager->pools.emptyings);
    TAILQ_INIT(&manager->volume_creations);
    if ((r = sd_event_new(&manager->event)) < 0 || (r = restart_watch_signals(manager)) < 0 ||
        (r = queue_start(manager)) < 0 ||
        (r = journal_new(JOURNAL_SOCKET, "cordond", &(Message){.body = ""}, manager->event, &manager->journal)) < 0 ||
        (r = sd_event_set_watchdog(manager->event, true)) < 0)
        return error_errno(error, r, "cannot set up the event loop");

    if ((r = sd_bus_open_system(&manager->bus)) < 0 ||
        (r = sd_bus_attach_event(manager->bus, manager->event, SD_EVENT_PRIORITY_NORMAL)) < 0 ||
        (r = sd_bus_set_exit_on_disconnect(manager->bus, true)) < 0 || (r = reception_start(manager)) < 0 ||
        (r = manager_bus_register(manager)) < 0 || (r = task_bus_register(manager)) < 0)
        return error_errno(error, r, "cannot set up the system bus");

    /* Before the name, so that the first call already finds every task. */
    r = recover(manager, error);
    if (r < 0)
        return r;

    r = sd_bus_request_name(manager->bus, BUS_NAME, 0);
    return r < 0 ? error_errno(error, r, "cannot take the bus name " BUS_NAME) : 0;
}

void manager_done(Manager *manager) {
    vault_done(manager);
    blocks_done(manager);
    imports_done(manager);
    readers_done(manager);
    volumes_done(manager);
    pools_done(manager);
    while (!TAILQ_EMPTY(&manager->tasks))
        task_free(TAILQ_FIRST(&manager->tasks));
    queue_done(manager);
    sd_event_source_disable_unref(manager->drain);
    reception_done();
    refusals_flush(&manager->refusals);
    sd_event_source_disable_unref(manager->refusal_timer);
    if (manager->journal)
        (void) journal_flush(manager->journal, USEC_PER_SEC);
    journal_free(manager->journal);
    filter_cache_done(&manager->filters);
    sd_bus_flush_close_unref(manager->bus);
    sd_event_unref(manager->event);
}
