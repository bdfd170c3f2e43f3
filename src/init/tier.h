#pragma once

/* What init does differently under each kernel. Its argument names the tier; a microVM's kernel is Linux, as the
 * host's. */

#include "wire/stream.h"

typedef struct InitTier {
    int keeper; /* its descriptor */
    /* As fork(), for the job that a MESSAGE_START asks for. */
    pid_t (*fork)(const Message *request, Error *error);
    /* These may be NULL. `begin` gets the keeper's first message, and `receive` returns 1 for one that it has taken. */
    int (*begin)(const Message *setup);
    int (*receive)(const Message *message, Stream *keeper);
    bool needs_bell;  /* see bell.h */
    bool shows_pipes; /* commands can open init's through /proc, although it is not dumpable */
} InitTier;

extern const InitTier native_tier, gvisor_tier;

/* The one in force, or NULL if the name is no tier's. */
extern const InitTier *init_tier;
void tier_choose(const char *name);
