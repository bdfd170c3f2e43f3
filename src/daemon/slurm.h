#pragma once

/* Tasks that are ordered from inside a Slurm job. The caller's cgroup says which job that is, so the caller has no say.
 * A job's tasks share a slice with the processors and the memory limit of the job's cgroup, and are bound to a unit
 * that ends with the job: see src/slurm/main.c. Nothing here talks to Slurm. */

#include "daemon/properties.h"
#include "unit/layout.h"

/* If the caller is in a job, adds that to a spec, and sets the label slurm.job, whatever the caller made it. */
int slurm_add_to_spec(sd_bus_message *call, uid_t caller, Draft *spec, char ***labels, Error *error);
/* Whether one of a spec's labels is that one, which a fork does not inherit. */
bool slurm_gave_label(const Message *spec, const char *label);
/* These two do nothing for a task outside a job. The first asks systemd for the job's units, which may be there. */
int slurm_start_units(sd_bus *bus, const Message *spec);
void slurm_bind_task(Properties *properties, const Message *spec);
