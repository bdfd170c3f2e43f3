#pragma once

/* What happened, and what a model can do about it. Each function appends whole lines. */

#include "base/buffer.h"
#include "mcp/sandbox.h"

void advise_on_failure(const SandboxFacts *facts, const Error *failure, Buffer *text);
/* `details` are those of Wait. */
void advise_on_outcome(const SandboxFacts *facts, const json_t *details, Buffer *text);
/* Of the refusals from number `first` on. */
void advise_on_blocked(const json_t *details, size_t first, Buffer *text);
