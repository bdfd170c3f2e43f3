#include "daemon/quota.h"

#include <fcntl.h>

#include "daemon/task.h"
#include "policy/limit.h"
#include "unit/disk.h"
#include "unit/usage.h"

/* What setup, keeper, init and gate need to get going. With less, starting a task would kill another's command. */
#define START_MEMORY (16 * MIB)
#define START_PROCESSES 8

Amounts quota_claim(const Task *task) {
    Amounts claim = {{
        [RESOURCE_RUNNING] = 1,
        [RESOURCE_MEMORY] = START_MEMORY,
        [RESOURCE_MEMORY_COMMIT] = limits_from_message(&task->spec.message).of[LIMIT_MEMORY],
        [RESOURCE_PROCESSES] = START_PROCESSES,
        [RESOURCE_SCRATCH] = disk_charge_of(&task->spec.message),
        [RESOURCE_USERS] = 2,
    }};

    for (size_t i = 0; i < task->gate.grants.count; i++)
        claim.of[RESOURCE_USERS] += task->gate.grants.items[i].mint != NULL;
    return claim;
}

void quota_add(Host *host, const Task *task) {
    Share *share = &task->ticket.account->share;
    Amounts claim = task->ticket.claim;
    bool is_built = task->built || task->phase > PHASE_STARTING || task->standby.partner;

    claim.of[RESOURCE_SCRATCH] += MIN(task->ledger.store_used, 1024 * TIB);
    if (!is_built)
        host->room.promised += claim.of[RESOURCE_SCRATCH];
    /* What a task is about to take is guessed. Once it is built, the kernel has counted it. */
    Amounts counted = claim;
    if (is_built)
        counted.of[RESOURCE_MEMORY] = counted.of[RESOURCE_PROCESSES] = 0;
    amounts_add(&share->used, &counted);
    amounts_add(&host->share.used, &counted);
    host->room.held += claim.of[RESOURCE_SCRATCH];

    if (task->standby.is_one) {
        amounts_add(&share->pooled, &counted);
        amounts_add(&host->share.pooled, &counted);
        host->room.leaving += claim.of[RESOURCE_SCRATCH];
        return;
    }
    if (!task_is_live(task))
        host->room.leaving += claim.of[RESOURCE_SCRATCH];
    else if (is_built)
        return;
    else
        claim = (Amounts){{[RESOURCE_MEMORY] = START_MEMORY, [RESOURCE_PROCESSES] = START_PROCESSES}};
    amounts_add(&share->leaving, &claim);
    amounts_add(&host->share.leaving, &claim);
}

Host quota_count(Manager *manager) {
    Host host = {0};
    Account *account;
    const Task *task;

    TAILQ_FOREACH (account, &manager->queue.accounts, link) {
        account->share = (Share){0};
        account->task_count = account->queued = account->waiting = 0;
        account->is_measured = account->stalled = false;
    }
    TAILQ_FOREACH (task, &manager->tasks, link) {
        account = task->ticket.account;
        if (!account)
            continue;
        account->task_count++;
        account->queued += task->phase <= PHASE_STARTING && !task->standby.is_one;
        account->waiting += task->ticket.is_waiting;
        host.waiting += task->ticket.is_waiting;
        host.starting += task->phase == PHASE_STARTING && !task->standby.is_one;
        if (task->ticket.is_admitted)
            quota_add(&host, task);
    }
    return host;
}

/* Caches make way by themselves. Telling them apart is dear, so it is done only where it could matter. */
static void measure_cgroup(const char *cgroup, Share *share, bool exactly) {
    uint64_t memory = cgroup_counter(AT_FDCWD, cgroup, "memory.current", NULL);

    if (exactly || memory + share->used.of[RESOURCE_MEMORY] > share->ceiling.of[RESOURCE_MEMORY] / 2)
        memory -= MIN(memory, cgroup_counter(AT_FDCWD, cgroup, "memory.stat", "active_file") +
                                  cgroup_counter(AT_FDCWD, cgroup, "memory.stat", "inactive_file") +
                                  cgroup_counter(AT_FDCWD, cgroup, "memory.stat", "slab_reclaimable"));
    share->used.of[RESOURCE_MEMORY] += memory;
    share->used.of[RESOURCE_PROCESSES] += cgroup_counter(AT_FDCWD, cgroup, "pids.current", NULL);
}

int quota_measure_host(Host *host, bool exactly, Error *error) {
    Settings settings;

    int r = settings_load(NULL, &settings, error);
    if (r < 0)
        return r;
    host->share.ceiling = share_ceiling(&settings, SCOPE_HOST);
    host->share.ceiling.of[RESOURCE_MEMORY] = cgroup_counter(AT_FDCWD, CGROUP_TOP, "memory.max", NULL) ?: UNLIMITED;
    host->share.ceiling.of[RESOURCE_PROCESSES] = cgroup_counter(AT_FDCWD, CGROUP_TOP, "pids.max", NULL) ?: UNLIMITED;
    measure_cgroup(CGROUP_TOP, &host->share, exactly);
    host->room.overcommit = settings.of[SETTING_SCRATCH_OVERCOMMIT];

    r = disk_spare(CORDON_SCRATCH_DIR, settings.of[SETTING_DISK_RESERVE], &host->room.spare, error);
    if (r < 0)
        error->kind = ERROR_START_FAILED;
    return r;
}

int quota_measure_account(Account *account, bool exactly, Error *error) {
    if (account->is_measured)
        return 0;

    int r = account_load(account, error);
    if (r < 0)
        return r;
    account->is_measured = true;
    account->share.ceiling = share_ceiling(&account->settings, SCOPE_OWNER);
    measure_cgroup(account_cgroup(account).text, &account->share, exactly);
    return 0;
}

static uint64_t scratch_left(const Share *share) {
    uint64_t ceiling = share->ceiling.of[RESOURCE_SCRATCH];

    return ceiling - MIN(ceiling, share_taken(share, RESOURCE_SCRATCH));
}

uint64_t quota_disk_room(const Task *task) {
    Account *account = task->ticket.account;
    Host host = quota_count(task->manager);
    Error error;

    if (quota_measure_host(&host, false, &error) < 0 || quota_measure_account(account, false, &error) < 0) {
        log_warning("Task %s gets no more room: %s", task->spec.id, error.message);
        return 0;
    }
    uint64_t left = MIN(scratch_left(&account->share), scratch_left(&host.share));
    return MIN(left, host.room.spare);
}

static int append_amounts(sd_bus_message *reply, const Amounts *amounts, uint64_t waiting, const char *key,
                          uint64_t value) {
    int r = sd_bus_message_open_container(reply, 'a', "{st}");

    for (Resource resource = 0; resource < RESOURCE_COUNT && r >= 0; resource++)
        r = sd_bus_message_append(reply, "{st}", resource_keys[resource], amounts->of[resource]);
    if (r >= 0)
        r = sd_bus_message_append(reply, "{st}", "waiting", waiting);
    if (r >= 0 && key)
        r = sd_bus_message_append(reply, "{st}", key, value);
    return r < 0 ? r : sd_bus_message_close_container(reply);
}

static int append_account(sd_bus_message *reply, const Account *account) {
    const uint64_t *settings = account->settings.of;
    int r;

    if ((r = sd_bus_message_open_container(reply, 'r', "sua{st}a{st}")) < 0 ||
        (r = sd_bus_message_append(reply, "su", account->name, account->uid)) < 0 ||
        (r = append_amounts(reply, &account->share.ceiling, settings[SETTING_WAITING], "cpu", settings[SETTING_CPU])) <
            0 ||
        (r = append_amounts(reply, &account->share.used, account->waiting, NULL, 0)) < 0)
        return r;
    return sd_bus_message_close_container(reply);
}

static int append_host(sd_bus_message *reply, const Host *host) {
    /* "QUOTA PERIOD", or "max PERIOD". systemd changes the period only for a quota below 1%. */
    uint64_t cpu = cgroup_counter(AT_FDCWD, CGROUP_TOP, "cpu.max", NULL) / USEC_PER_MSEC;
    int r;

    if ((r = sd_bus_message_open_container(reply, 'r', "sua{st}a{st}")) < 0 ||
        (r = sd_bus_message_append(reply, "su", "", UINT32_MAX)) < 0 ||
        (r = append_amounts(reply, &host->share.ceiling, UNLIMITED, "cpu", cpu ?: UNLIMITED)) < 0 ||
        (r = append_amounts(reply, &host->share.used, host->waiting, "disk_spare", host->room.spare)) < 0)
        return r;
    return sd_bus_message_close_container(reply);
}

int quota_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    Account *account;

    if (!account_get(manager, caller->uid, caller->name, caller->groups))
        return error_oom(error);
    manager_dispatch(manager);

    Host host = quota_count(manager);
    int r = quota_measure_host(&host, true, error);
    if (r < 0)
        return r;

    if ((r = sd_bus_message_new_method_return(call, &reply)) >= 0)
        r = sd_bus_message_open_container(reply, 'a', "(sua{st}a{st})");
    TAILQ_FOREACH (account, &manager->queue.accounts, link) {
        if (r < 0 || !caller_may(caller, ROLE_READ, account->uid) ||
            (account->task_count == 0 && account->uid != caller->uid))
            continue;
        if ((r = quota_measure_account(account, true, error)) < 0)
            return r;
        /* What is shown has to be what holds. */
        if (account->share.used.of[RESOURCE_RUNNING] > 0 && (account->has_slice || account->is_inherited))
            (void) account_limit_slice(account);
        r = append_account(reply, account);
    }
    if (r >= 0 && caller_has(caller, ROLE_AUDIT))
        r = append_host(reply, &host);
    if (r >= 0 && (r = sd_bus_message_close_container(reply)) >= 0)
        r = caller_send(call, reply, caller_has(caller, ROLE_AUDIT) ? MIB : KIB);
    return r < 0 ? error_errno(error, r, "cannot list the quotas") : 0;
}
