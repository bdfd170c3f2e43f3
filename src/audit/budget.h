#pragma once

/* What a task may make cordon write, in records and in bytes. Each kind of record has a fixed portion, so that a flood
 * of one kind hides nothing of another, and so that keeper and gate need not agree on anything. */

#include "base/macro.h"

/* X(portion, percentage, what it is for) */
#define BUDGET_PORTIONS(X) \
    X(PROGRAMS, 40, "programs") \
    X(FILES, 35, "files") \
    X(SYSCALLS, 5, "refused system calls") \
    X(NETWORK, 15, "the network") \
    X(BLOCKED, 5, "blocked connections")

typedef enum Portion {
    PORTION_NONE, /* for what a task cannot cause at will */
#define X(portion, percentage, noun) PORTION_##portion,
    BUDGET_PORTIONS(X)
#undef X
    PORTION_COUNT,
} Portion;

typedef struct Budget {
    uint64_t records_max, bytes_max;
    struct {
        uint64_t records, bytes;
        bool is_spent;
    } of[PORTION_COUNT];
} Budget;

const char *portion_noun(Portion portion);
/* Whether there is room for one more record. After one that does not fit, there is none. */
bool budget_take(Budget *budget, Portion portion, uint64_t size);
