#pragma once

/* Where the parts of a task are on the host. cordond and the programs of the task's unit all go by this. */

#include "config.h"
#include "wire/message.h"

typedef struct Name {
    char text[160];
} Name;

Name name_format(const char *format, ...) PRINTF(1, 2);

Name layout_unit(const char *id);
Name layout_gate_unit(const char *id);
/* Of the grant with that index. */
Name layout_mint_unit(const char *id, size_t index);
Name layout_slice(const Message *spec);
Name layout_owner_slice(uint64_t uid);
Name layout_mapping(const char *id);
Name layout_volume_mapping(const char *id, unsigned number);
/* The ID of the task that either kind of mapping is of, or "". */
Name layout_task_of_mapping(const char *mapping);
/* The unit's cgroup, below CGROUP_MOUNT. */
Name layout_cgroup(const Message *spec);
/* A file in the task's runtime directory, or with NULL the directory. */
Name layout_runtime(const char *id, const char *file);
/* The gate's runtime directory is empty. It is there for as long as the gate's unit is. */
Name layout_gate_runtime(const char *id);
Name layout_mint_runtime(const char *id, size_t index);

/* A socket in the task's runtime directory that only root can connect to, and a connection to it. */
int layout_listen(const char *id, const char *file);
int layout_connect(const char *id, const char *file);

/* For each run of Mint= or Revoke=. */
#define MINT_PATIENCE_USEC (30 * USEC_PER_SEC)

#define MAPPING_PREFIX "cordon-scratch-"
#define VOLUME_MAPPING_PREFIX "cordon-volume-"

#define RUNTIME_CONTROL "control"   /* the keeper's socket */
#define RUNTIME_GATE "gate"         /* the gate's, if it has secrets or approvals */
#define RUNTIME_IDENTITY "identity" /* the part of the spec that a restarted cordond needs */
#define RUNTIME_LEDGER "ledger"
#define RUNTIME_ORDER "order" /* the options that it was made with, for a fork; only root may read them */

#define CGROUP_MOUNT "/sys/fs/cgroup"
#define CGROUP_TOP CGROUP_MOUNT "/cordon.slice"
/* Keeper and init, which must outlive whatever hits a limit. */
#define CGROUP_SUPERVISOR "supervisor"
/* The limits on memory, CPU and I/O. */
#define CGROUP_PAYLOAD "payload"
/* The process limit and the freezer, over one cgroup for each command. */
#define CGROUP_COMMANDS CGROUP_PAYLOAD "/commands"
/* File calls, which must work when commands are frozen or have used up their processes. */
#define CGROUP_TRANSFERS CGROUP_PAYLOAD "/transfers"

/* The descriptors that systemd gives to cordon-setup and cordon-sweep, and those that setup adds for the keeper. */
enum {
    UNIT_FD_SPEC,    /* a sealed file */
    UNIT_FD_STARTUP, /* a socket to the cordond that started the unit */
    UNIT_FD_LOG,
    KEEPER_FD_LISTENER,
    KEEPER_FD_INIT,
    KEEPER_FD_INIT_PROCESS,
    KEEPER_FD_CGROUP,
    KEEPER_FD_LEDGER,
    KEEPER_FD_SCRATCH, /* an empty directory on scratch, to ask how full it is */
    KEEPER_FD_GATE,
    KEEPER_FD_HEALTH, /* scratch's directory in /sys/fs/ext4 */
    KEEPER_FD_STORE,  /* an empty file without a name, for snapshots */
    KEEPER_FD_RING,   /* this and the next are /dev/null unless the ledger has a ring_size */
    KEEPER_FD_TALLY,
    KEEPER_FD_RUNTIME, /* this and the next three are the tier's own, or /dev/null */
    KEEPER_FD_RUNTIME_LOG,
    KEEPER_FD_RUNTIME_PROCESS,
    KEEPER_FD_RUNTIME_TRACE,
    KEEPER_FD_COUNT,
};

/* A Message that owns its bytes. */
typedef struct Spec {
    Buffer bytes;
    Message message;
    const char *id;
} Spec;

/* Reads a spec from the start of a file. */
int spec_read(int fd, Spec *spec);
/* `systemctl restart` would run a unit again with the same spec, and a task has only one life. The mark is the last
 * seal of the spec's file, since nothing else of the unit survives its stop. */
void spec_mark_spent(int fd);
bool spec_is_spent(int fd);
/* Takes over a Draft. */
int spec_from_draft(Draft *draft, Spec *spec);
/* A spec without its environment and its seccomp programs. */
Draft spec_identity(const Message *spec);
/* Its ID and its options. */
Draft spec_order(const Message *spec);
void spec_done(Spec *spec);
