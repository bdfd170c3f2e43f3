#pragma once

/* What tasks take of the host. No total is stored: each is counted from the tasks when it is needed, so none can drift,
 * and a new cordond has the same as the old. */

#include "daemon/account.h"
#include "daemon/caller.h"

typedef struct Host {
    Share share;
    Room room;
    size_t starting, waiting;
} Host;

/* What a task needs in order to be admitted. */
Amounts quota_claim(const Task *task);
/* Fills in every account's share, and gives the host's, without the ceilings and without what the kernel counts. */
Host quota_count(Manager *manager);
/* These add those: the first to the host's, the second to an account's. Both read the settings anew. Unless
 * `exactly`, memory that is far from its ceiling is counted with its caches. */
int quota_measure_host(Host *host, bool exactly, Error *error);
int quota_measure_account(Account *account, bool exactly, Error *error);
/* Counts one more admitted task. */
void quota_add(Host *host, const Task *task);

/* How much more a running task may put on the host's disk: the least that the owner's ScratchMax=, the host's and the
 * disk itself have left. */
uint64_t quota_disk_room(const Task *task);

int quota_list(Manager *manager, sd_bus_message *call, const Caller *caller, Error *error);
