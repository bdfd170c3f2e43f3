#pragma once

/* What cordond knows of one user who calls it, and what their calls may cost it. All of a user's connections share a
 * Tenant. Root's has no limits. */

#include "base/allowance.h"
#include "daemon/caller.h"
#include "daemon/user.h"

typedef struct Check Check;

typedef struct Tenant {
    User user;
    uint64_t looked_up; /* when, or 0 */
    Check *check;       /* the one that is under way */
    /* The subject that polkit last allowed to run tasks, and when. */
    char *runner;
    uint64_t runner_time;

    uint64_t rate_max, calls_max, bytes_max;
    Allowance rate;
    uint64_t rests_until;  /* their calls are held until then, after one that took us long */
    uint64_t calls, bytes; /* what is charged */
    uint64_t unread;       /* of all their connections: see outbox.h */

    unsigned peers;
    uint64_t last_used;
    TAILQ_ENTRY(Tenant) link;
} Tenant;

/* Finds or makes one, which stays for as long as it has a peer or a charge. NULL without memory. */
Tenant *tenant_get(uid_t uid);
void tenant_free(Tenant *tenant);
/* Takes over the User, and reads the limits that cordon.conf has for them. */
void tenant_set_user(Tenant *tenant, User *user);

/* Takes a call that weighs so many bytes out of their rate. */
int tenant_admit(Tenant *tenant, uint64_t weight, Error *error);
/* About how much memory a call takes. This moves its read position back to the start. */
uint64_t call_weigh(sd_bus_message *call);

/* A part of a Tenant's room, which whatever keeps a call or an answer holds until it lets go. */
typedef struct Charge {
    Tenant *tenant;
    uint64_t calls, bytes;
} Charge;

/* Both give ERROR_BUSY if there is no room. The second is for a handler that will answer its call later. */
int charge_take(Charge *charge, Tenant *tenant, uint64_t calls, uint64_t bytes, Error *error);
int charge_call(Charge *charge, sd_bus_message *call, Error *error);
/* Takes a zeroed one too. */
void charge_release(Charge *charge);
