#pragma once

/* What has changed in a task: fetching it, and saying what a patch has left out. */

#include "base/buffer.h"
#include "client/client.h"
#include "ctl/result.h"

/* Fetches the whole of a patch or a list before any of it is used. So the task is not left frozen behind a pager, and
 * half a patch is never taken for all of it. */
int changes_fetch(const Task *task, const json_t *options, Buffer *ret, Error *error);
/* On stderr. */
void changes_warn(const Buffer *patch);
/* For `run --diff`. `path` may be NULL. */
int changes_save(const Task *task, const char *path, ResultFile *file, Error *error);
