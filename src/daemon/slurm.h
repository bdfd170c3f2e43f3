#pragma once

/* Tasks that are ordered from inside a Slurm job. The caller's cgroup says which job that is, so the caller has no say.
 * A job's tasks share a slice with the processors and the memory limit of the job's cgroup, and are bound to a unit
 * that ends with the job: see src/slurm/main.c. Nothing here talks to Slurm. */

#include "daemon/properties.h"
#include "unit/layout.h"

/* The key of the label that has the job's ID, and that no caller can set. */
#define SLURM_LABEL "slurm.job"

/* If the caller is in a job, adds that and its label to a spec. */
int slurm_add_to_spec(sd_bus_message *call, uid_t caller, Draft *spec, Error *error);
/* These two do nothing for a task outside a job. The first asks systemd for the job's units, which may be there. */
int slurm_start_units(sd_bus *bus, const Message *spec);
void slurm_bind_task(Properties *properties, const Message *spec);
