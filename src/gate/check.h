#pragma once

/* What the checks of a connection's protocol share. Each looks at the bytes that the task has sent and the gate still
 * holds, and returns how many at the front may pass: 0 if it has to see more first, or if it has refused. */

#include "policy/egress.h"

/* Of a ClientHello with its records, or of an HTTP head. */
#define HEAD_MAX (64 * KIB)

typedef struct Check {
    const Egress *egress;
    Target target;
    Verdict verdict; /* of the refusal, once there is one */
    bool waiting;    /* nothing more can pass until the server has answered */
    bool finished;   /* there is nothing more to check, in either direction */
} Check;

static inline size_t check_refuse(Check *check, const char *why) {
    check->verdict = verdict_new(REASON_PROTOCOL, "%s", why);
    return 0;
}
