#pragma once

/* An owner who has tasks, or lately had: their settings, and the slice that holds their tasks to them. */

#include "daemon/manager.h"
#include "policy/share.h"
#include "unit/layout.h"

struct Account {
    Manager *manager;
    uid_t uid;
    char *name, **groups;
    Settings settings;

    /* As of the last quota_count(). */
    Share share;
    size_t task_count, queued, waiting;
    bool is_measured;

    uint64_t turn;     /* of the owners who wait, the one with the lowest goes first */
    bool stalled;      /* in this pass over the queue, their oldest waiting task did not fit */
    uint64_t last_use; /* monotonic; 0 while they have tasks */

    bool has_slice, is_inherited, is_limited;
    Settings limited_to;
    sd_bus_slot *limiting; /* until systemd has answered, none of their tasks may be claimed */
    TAILQ_ENTRY(Account) link;
};

/* Finds or makes one. With a name, this is also who the owner is from now on. NULL without memory. */
Account *account_get(Manager *manager, uid_t uid, const char *name, char *const *groups);
void account_free(Account *account);
/* Reads its settings anew. */
int account_load(Account *account, Error *error);
/* Below CGROUP_MOUNT. */
Name account_cgroup(const Account *account);

/* Neither waits for systemd, which takes our calls in order. The first comes before a task's unit is asked for. The
 * second comes after, when that unit holds the slice in place. */
int account_open_slice(Account *account);
int account_limit_slice(Account *account);
/* For a task that is built. If the slice was stopped in between, systemd has made it anew without its limits. */
int account_confirm_slice(Account *account);

/* Finds the slices that an earlier cordond left. */
void accounts_recover(Manager *manager);
/* Stops the slices that have long been empty, as of the last quota_count(). Returns the time until the next is due. */
uint64_t accounts_retire(Manager *manager);
