#pragma once

/* The addresses that the gate hands out in place of real ones, so that a connection says which name it is for.
 *
 * Many tools refuse to fetch from a reserved range, so these come from blocks that count as public but serve nothing
 * on the Internet. They never leave the task. The table forgets the name that was used longest ago, and there are
 * many more addresses than entries, so a forgotten address is refused rather than taken for another name. */

#include "policy/rule.h"

#define NAMES_MAX 16384

typedef struct Name Name;

/* A zeroed Names is empty. */
typedef struct Names {
    void *by_text, *by_number;
    TAILQ_HEAD(, Name) by_use;
    uint32_t count, last_number;
} Names;

void names_done(Names *names);

int names_assign(Names *names, const char *host, int family, Address *ret);
/* What a task means by a destination: a name, or the address itself. False if the address is from the table's blocks
 * and stands for no name. */
bool names_target(Names *names, const Address *address, uint16_t port, Target *ret);
