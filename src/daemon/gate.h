#pragma once

/* cordond's connection to the gate of a task that has secrets or approvals. It goes past the keeper, which shares a
 * user with the task and must never hold a secret. */

#include "daemon/manager.h"
#include "policy/grant.h"
#include "wire/link.h"

typedef struct Minter {
    Task *task;
    const Grant *grant;
    Link *link; /* until it has delivered */
    bool revoked;
} Minter;

typedef struct Gate {
    Grants grants;
    Minter *minters; /* one for each grant, used or not */
    Link *link;
    Stream waiting; /* what changed while the task was starting */
    uint64_t unanswered;
} Gate;

/* Reads the task's grants from its spec. */
int gate_init(Task *task, Error *error);
void gate_done(Gate *gate);

/* Returns the descriptor that the minter of a grant answers on. */
int gate_expect_minter(Task *task, size_t index);
/* Does nothing for a task that is not inspected. */
int gate_connect(Task *task);
/* Whether a value is still to be minted, or has yet to reach the gate. */
bool gate_is_behind(const Gate *gate);
/* Only the latter. */
bool gate_owes_answer(const Gate *gate);
void gate_disconnect(Task *task);
/* Has systemd stop it, which leaves the task without a network. */
void gate_cut_off(Task *task);

bool gate_has_secret(const Task *task, const char *credential);
/* Rotates a secret, or with NULL revokes it, if the task has it. */
void gate_change_secret(Task *task, const char *credential, const char *value);
