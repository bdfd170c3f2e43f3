#pragma once

/* What the kernel's files say of a Slurm job. No I/O. */

#include "unit/layout.h"

/* Only root can make a cgroup here, while a user can name their own as they like. */
#define SLURM_PARENT "/system.slice/"
/* With several slurmds on a host, the node's name and "_" come before it. */
#define SLURM_SCOPE "slurmstepd.scope"

#define CPU_MASK_SIZE 1024

typedef struct SlurmJob {
    uint32_t id;
    Name cgroup; /* below CGROUP_MOUNT */
} SlurmJob;

/* From /proc/PID/cgroup: 1 if the process is in a job, 0 if not, and -EBADMSG if it is in something of Slurm's that
 * is not understood. */
int slurm_parse_cgroup(const char *text, SlurmJob *ret);
/* From a list such as "0-3,8", as systemd takes it. Gives the bytes that are used. */
int slurm_parse_cpus(const char *text, uint8_t mask[CPU_MASK_SIZE]);
