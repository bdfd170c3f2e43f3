#pragma once

/* A row of the table in main.c. */

#include "ctl/verbs.h"

/* As the most operands: a command begins with the last of those that are required, and its options are its own. */
#define COMMAND SIZE_MAX
#define MANY (SIZE_MAX - 1)

typedef struct Verb {
    const char *name, *operands; /* a name is one word or two */
    size_t least, most;
    OptionGroup options;
    VerbHandler *handle;
    const char *summary;
    bool reads_host; /* its files, not its bus: with -H, the cordonctl there does it. It takes no option but --json. */
} Verb;

/* With NULL, those that come before a verb. */
static inline OptionGroup verb_options(const Verb *verb) {
    return OPTIONS_REMOTE | (verb ? verb->options : 0);
}
