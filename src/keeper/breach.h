#pragma once

/* A limit that was run into, in the one wording that the caller and the journal both get. */

#include "keeper/keeper.h"

typedef struct Breach {
    const char *key; /* NULL for none */
    const char *noun;
    const char *result; /* of a command that it ends */
    Quantity quantity;
    uint64_t value;
    bool is_shared; /* with other tasks; we do not know its value */
} Breach;

typedef struct Sentence {
    char text[256];
} Sentence;

Breach breach_of_limit(const Keeper *keeper, Limit limit, const char *result);
/* The same kind of limit, but that of the owner's slice or of the host. */
Breach breach_of_quota(Limit limit, const char *result);
/* "SUBJECT ran into the memory limit (MemoryMax=1G)." */
Sentence breach_sentence(const Breach *breach, const char *subject);
/* A "limit" record: of a command, or with the handle 0, of the task. */
void breach_record(Keeper *keeper, const Breach *breach, uint64_t handle);
