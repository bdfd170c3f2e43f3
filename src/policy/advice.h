#pragma once

/* What "cordonctl profile explain" and "profile suggest" print. Neither sends a packet or looks a name up. */

#include "policy/egress.h"

typedef struct Explanation {
    Target target;
    Verdict verdict;
    char sentence[1800];
} Explanation;

/* The destination is HOST:PORT, a URL, or a HOST alone for port 443. The method is optional: for an HTTP URL it
 * is GET, and otherwise the verdict is on the connection alone. The verdict may ask. */
int advice_explain(const Profile *profile, const char *method, const char *destination, Explanation *ret, Error *error);

/* Gives a field of a record, such as "CORDON_HOST", or NULL. The text has to last until advice_suggest() returns. */
typedef const char *RecordField(const char *name, void *userdata);

/* Call it with each of a task's records. Adds to the lines, once each, the Allow= that would have let a refused
 * connection or request through, or a comment that says why no Allow= would. The lines are printable, and valid in
 * [Network]. */
int advice_suggest(char ***lines, RecordField *field, void *userdata);
