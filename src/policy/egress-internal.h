#pragma once

/* Shared by the decisions on connections and on requests. */

#include "policy/egress.h"

/* "KEY=RULE in profile NAME". */
Verdict egress_verdict(const Egress *egress, Reason reason, const char *key, const char *rule, bool is_option);
/* Allows if a host rule grants the whole target, be it after an approval. */
Verdict egress_grants_host(const Egress *egress, const Target *target);
