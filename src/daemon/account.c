#include "daemon/account.h"

#include <dirent.h>
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "base/strv.h"
#include "base/text.h"
#include "daemon/properties.h"
#include "daemon/task.h"
#include "unit/usage.h"

/* Long enough that someone who runs one task after another does not pay for a new slice each time. */
#define RETIREMENT_USEC (15 * USEC_PER_SEC)

static int account_rename(Account *account, const char *name, char *const *groups) {
    AUTO(strv_freep) char **copies = NULL;

    STRV_FOREACH (group, groups)
        if (strv_append(&copies, *group) < 0)
            return -ENOMEM;
    char *copy = strdup(name);
    if (!copy)
        return -ENOMEM;

    free(account->name);
    strv_free(account->groups);
    account->name = copy;
    account->groups = TAKE_PTR(copies);
    return 0;
}

Account *account_get(Manager *manager, uid_t uid, const char *name, char *const *groups) {
    Account *account;

    TAILQ_FOREACH (account, &manager->queue.accounts, link)
        if (account->uid == uid)
            break;
    if (!account) {
        account = malloc(sizeof(Account));
        if (!account)
            return NULL;
        *account = (Account){manager, uid, .last_use = now_usec(CLOCK_MONOTONIC)};
        TAILQ_INSERT_TAIL(&manager->queue.accounts, account, link);
    }
    return name && account_rename(account, name, groups) < 0 ? NULL : account;
}

void account_free(Account *account) {
    TAILQ_REMOVE(&account->manager->queue.accounts, account, link);
    sd_bus_slot_unref(account->limiting);
    strv_free(account->groups);
    free(account->name);
    free(account);
}

int account_load(Account *account, Error *error) {
    return settings_load(&(SettingsOwner){account->uid, account->name, account->groups}, &account->settings, error);
}

static Name slice_of(const Account *account) {
    return layout_owner_slice(account->uid);
}

Name account_cgroup(const Account *account) {
    return name_format(CGROUP_TOP "/%s", slice_of(account).text);
}

static uint64_t cpu_per_second(const Account *account) {
    uint64_t usec;

    return __builtin_mul_overflow(account->settings.of[SETTING_CPU], USEC_PER_SEC / 100, &usec) ? UNLIMITED : usec;
}

static int on_limited(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);
    Account *account = userdata;

    account->limiting = sd_bus_slot_unref(account->limiting);
    account->is_limited = !refusal;
    if (refusal)
        log_warning("Cannot set the quota of %s: %s", slice_of(account).text, refusal->message ?: refusal->name);
    TAILQ_FOREACH_SAFE (task, &account->manager->tasks, link) {
        if (task->ticket.account != account || task->phase != PHASE_STARTING)
            continue;
        if (refusal)
            task_fail(task, "systemd refused its owner's quota; see journalctl -u cordond");
        else
            task_check_ready(task);
    }
    return 0;
}

int account_limit_slice(Account *account) {
    const uint64_t *wanted = account->settings.of, *before = account->limited_to.of;

    if (account->is_limited && wanted[SETTING_MEMORY] == before[SETTING_MEMORY] &&
        wanted[SETTING_CPU] == before[SETTING_CPU] && wanted[SETTING_PROCESSES] == before[SETTING_PROCESSES])
        return 0;

    AUTO(sd_bus_message_unrefp) sd_bus_message *call = NULL;
    account->limiting = sd_bus_slot_unref(account->limiting);
    int r = sd_bus_message_new_method_call(account->manager->bus, &call, SYSTEMD, "SetUnitProperties");
    if (r >= 0)
        r = sd_bus_message_append(call, "sba(sv)", slice_of(account).text, true, 3, "MemoryMax", "t",
                                  wanted[SETTING_MEMORY], "TasksMax", "t", wanted[SETTING_PROCESSES],
                                  "CPUQuotaPerSecUSec", "t", cpu_per_second(account));
    if (r >= 0)
        r = sd_bus_call_async(NULL, &account->limiting, call, on_limited, account, UINT64_MAX);
    account->is_limited = r >= 0;
    account->limited_to = account->settings;
    return r;
}

/* systemd refuses a slice that is there already. */
static int on_opened(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    Account *account = userdata;

    account->is_limited = !sd_bus_message_is_method_error(reply, NULL);
    return account->is_limited || account_limit_slice(account) < 0 ? on_limited(reply, account, NULL) : 0;
}

/* Transient, so that its settings go with it. */
int account_open_slice(Account *account) {
    AUTO(properties_done) Properties properties = {0};

    /* Anyone with systemctl may have stopped it. */
    if (account->has_slice && (account->limiting || access(account_cgroup(account).text, F_OK) == 0))
        return 0;
    properties_begin_unit(&properties, account->manager->bus, slice_of(account).text);
    properties_add(&properties, "Description", "s", name_format("cordon tasks of %s", account->name).text);
    properties_add(&properties, "MemoryMax", "t", account->settings.of[SETTING_MEMORY]);
    properties_add(&properties, "TasksMax", "t", account->settings.of[SETTING_PROCESSES]);
    properties_add(&properties, "CPUQuotaPerSecUSec", "t", cpu_per_second(account));
    account->limiting = sd_bus_slot_unref(account->limiting);

    int r = properties_send(&properties, on_opened, account, &account->limiting);
    account->has_slice = account->is_limited = r >= 0;
    account->limited_to = account->settings;
    return r;
}

int account_confirm_slice(Account *account) {
    static const struct {
        Setting setting;
        const char *file;
    } limits[] = {{SETTING_MEMORY, "memory.max"}, {SETTING_PROCESSES, "pids.max"}, {SETTING_CPU, "cpu.max"}};

    for (size_t i = 0; i < ELEMENTSOF(limits) && !account->limiting; i++)
        if (account->settings.of[limits[i].setting] != UNLIMITED &&
            cgroup_counter(AT_FDCWD, account_cgroup(account).text, limits[i].file, NULL) == 0)
            account->is_limited = false;
    return account_limit_slice(account);
}

void accounts_recover(Manager *manager) {
    DIR *directory = opendir(CGROUP_TOP);
    if (!directory)
        return;

    for (const struct dirent *entry; (entry = readdir(directory));) {
        uid_t uid = (uid_t) strtoul(entry->d_name + strcspn(entry->d_name, DIGITS), NULL, 10);
        Account *account =
            streq(entry->d_name, layout_owner_slice(uid).text) ? account_get(manager, uid, NULL, NULL) : NULL;

        if (account)
            account->is_inherited = true;
    }
    closedir(directory);
}

uint64_t accounts_retire(Manager *manager) {
    uint64_t now = now_usec(CLOCK_MONOTONIC), next = UNLIMITED;

    TAILQ_FOREACH_SAFE (account, &manager->queue.accounts, link) {
        if (account->task_count > 0) {
            account->last_use = 0;
            continue;
        }
        /* Stopping a slice stops what is in it, which may be a task that we could not recover. */
        if (account->last_use == 0 ||
            (now - account->last_use >= RETIREMENT_USEC &&
             cgroup_counter(AT_FDCWD, account_cgroup(account).text, "cgroup.events", "populated") > 0))
            account->last_use = now;
        if (now - account->last_use < RETIREMENT_USEC) {
            next = MIN(next, account->last_use + RETIREMENT_USEC - now);
            continue;
        }
        if (account->has_slice || account->is_inherited)
            unit_stop(manager->bus, slice_of(account).text);
        account_free(account);
    }
    return next;
}
