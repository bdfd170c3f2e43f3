#pragma once

/* The two roots that setup builds, side by side on a stage that only its mount namespace has. Each holds what was put
 * into it and nothing else: the host's other files are absent, not hidden. Paths are relative to the stage, which is
 * the working directory. */

#include "policy/limit.h"
#include "setup/privilege.h"

#define STAGE_TASK "task"
#define STAGE_KEEPER "keeper"
#define STAGE_SCRATCH "scratch"
#define STAGE_SCRATCH_PROBE STAGE_SCRATCH "/probe"
#define STAGE_EMPTY "empty"
/* What lies under an image: see overlay.h. */
#define STAGE_BELOW "below"

/* Moves to a new mount namespace, and into a stage on top of a directory. */
int root_open_stage(const char *directory, Error *error);
/* The host's /usr, read-only. `shared` is a root that has it already, or NULL. */
int root_add_system(const char *root, const char *shared, Error *error);
/* All but /etc. Needs scratch mounted on the stage. */
int root_build_task(const Message *spec, const char *cgroup, const Limits *limits, User user, Error *error);
int root_build_keeper(const char *shared, Error *error);
/* Puts the image in. Until then STAGE_TASK is a tmpfs of setup's own; from then on, no path in it can be trusted. */
int root_finish_task(const Message *spec, User user, Error *error);
/* STAGE_BASE or STAGE_UPPER, read-only, for init; /dev/null unless the root is an overlay. */
int root_open_view(const Message *spec, const char *view, Error *error);
/* From inside the task's namespaces: adds what belongs to them, and makes it the root. */
int root_enter_task(const Message *spec, const Limits *limits, Error *error);
