#include "daemon/manager.h"

#include <dirent.h>

#include "daemon/manager-bus.h"
#include "daemon/restart.h"
#include "daemon/reader.h"
#include "daemon/task-bus.h"
#include "daemon/task.h"
#include "daemon/vault.h"
#include "daemon/volume.h"
#include "policy/name.h"

Task *manager_find(const Manager *manager, const char *id) {
    Task *task, *found = NULL;

    TAILQ_FOREACH (task, &manager->tasks, link) {
        const char *name = message_text(&task->spec.message, FIELD_NAME);

        if (streq(task->spec.id, id))
            return task;
        if (name && streq(name, id) && (!found || task_is_live(task)))
            found = task;
    }
    return found;
}

uid_t manager_owner_of(const Task *task) {
    return (uid_t) message_number(&task->spec.message, FIELD_OWNER_UID, 0);
}

int manager_get_task(const Manager *manager, const Caller *caller, Role roles, const char *id, Task **ret,
                     Error *error) {
    Task *task = manager_find(manager, id);

    if (!task || !task->announced || !caller_may(caller, ROLE_READ, manager_owner_of(task)))
        return error_set(error, ERROR_NO_SUCH_TASK, "there is no task \"%.100s\"", id);
    if (!caller_may(caller, roles, manager_owner_of(task)))
        return error_set(error, ERROR_ACCESS_DENIED, "you may look at task %s, but not use it", task->spec.id);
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
    TAILQ_INIT(&manager->readers);
    TAILQ_INIT(&manager->volume_creations);
    if ((r = sd_event_new(&manager->event)) < 0 || (r = restart_watch_signals(manager)) < 0 ||
        (r = queue_start(manager)) < 0 || (r = sd_event_set_watchdog(manager->event, true)) < 0)
        return error_errno(error, r, "cannot set up the event loop");

    if ((r = sd_bus_open_system(&manager->bus)) < 0 ||
        (r = sd_bus_attach_event(manager->bus, manager->event, SD_EVENT_PRIORITY_NORMAL)) < 0 ||
        (r = sd_bus_set_exit_on_disconnect(manager->bus, true)) < 0 || (r = manager_bus_register(manager)) < 0 ||
        (r = task_bus_register(manager)) < 0)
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
    readers_done(manager);
    volumes_done(manager);
    while (!TAILQ_EMPTY(&manager->tasks))
        task_free(TAILQ_FIRST(&manager->tasks));
    queue_done(manager);
    sd_event_source_disable_unref(manager->drain);
    filter_cache_done(&manager->filters);
    sd_bus_flush_close_unref(manager->bus);
    sd_event_unref(manager->event);
}
