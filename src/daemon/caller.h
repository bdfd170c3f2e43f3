#pragma once

/* Who made a call, and what they may do. Each bus method's row names the roles that may call it, and the handler is
 * given a Caller who has one of them. Whose things the call may touch is then for the handler to ask. */

#include <systemd/sd-bus.h>

#include "base/error.h"

typedef enum Role {
    ROLE_RUN = 1 << 0,     /* run tasks; see and drive one's own tasks, secrets and volumes */
    ROLE_AUDIT = 1 << 1,   /* read everybody's, and change nothing */
    ROLE_APPROVE = 1 << 2, /* see and decide approvals */
    ROLE_ADMIN = 1 << 3,   /* all of those, on everybody's, and what belongs to the host */

    ROLE_READ = ROLE_RUN | ROLE_AUDIT,
    ROLE_ANY = ROLE_RUN | ROLE_AUDIT | ROLE_APPROVE | ROLE_ADMIN,
} Role;

typedef struct Caller {
    uid_t uid;
    char name[64];
    Role roles;
    char *const *groups; /* their names and numbers, until the handler returns; none for root */
} Caller;

/* Who made a call, by the bus's word. An Error unless they have one of the roles. */
int caller_authorize(sd_bus_message *call, Role roles, Caller *ret, Error *error);

/* Whether they have one of the roles. An administrator has every one. */
bool caller_has(const Caller *caller, Role roles);
/* Whether one of the roles lets them at something of that owner's: ROLE_RUN counts for their own alone. So ROLE_READ
 * asks whether they may see it, and ROLE_RUN whether they may change it. To those who may not see it, it is not there.
 */
bool caller_may(const Caller *caller, Role roles, uid_t owner);

/* Sends an answer of about that size. One that is large or has descriptors must go this way: see outbox.h. */
int caller_send(sd_bus_message *call, sd_bus_message *reply, uint64_t bytes);
/* Answers a call with an Error, whatever bytes its message holds, and records it if it is a refusal. */
int caller_refuse(sd_bus_message *call, const Error *error);
/* Only records it. `target` is a task that the caller is told is not there, or NULL. */
void caller_record_refusal(sd_bus_message *call, const Error *error, const char *target);
