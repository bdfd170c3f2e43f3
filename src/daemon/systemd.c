#include "daemon/systemd.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "daemon/properties.h"
#include "daemon/slurm.h"
#include "daemon/vault.h"
#include "daemon/volume.h"
#include "policy/audit-level.h"
#include "policy/egress.h"
#include "policy/tier.h"
#include "unit/standby.h"
#include "unit/watcher.h"

/* The limits themselves are on the payload cgroup. The unit's are these higher, for keeper, init and file calls. */
#define MEMORY_HEADROOM (384 * MIB)
#define PROCESS_HEADROOM (JOBS_RUNNING_MAX + 16)
#define CPU_HEADROOM_PERCENT 100

/* Of a standby that is being built, against the 100 of its owner's tasks. Not the least there is, since it takes locks
 * that they need. */
#define BUILDING_CPU_WEIGHT UINT64_C(10)

/* Mostly for the kernel's socket buffers: those of the first 64 connections may grow to 6M. */
#define GATE_MEMORY (512 * MIB)
#define GATE_MEMORY_PER_CONNECTION (512 * KIB)
#define GATE_DESCRIPTORS 2048
#define GATE_DESCRIPTORS_PER_CONNECTION 4
#define GATE_THREADS UINT64_C(16)

/* The spec is a descriptor, not properties, so systemd neither expands nor shows what a caller put in it. */
static int seal(const Buffer *spec) {
    AUTO_CLOSE int fd = memfd_create("cordon-spec", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;

    int r = fd_write_all(fd, buffer_data(spec), spec->size);
    if (r >= 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        r = -errno;
    return r < 0 ? r : TAKE_FD(fd);
}

static void add_description(Properties *properties, const Spec *spec, const char *role) {
    const Message *message = &spec->message;
    char description[256];

    /* Every user can read a unit's properties, so they hold nothing that another user chose. */
    if (spec_is_standby(message))
        snprintf(description, sizeof(description), "cordon %s %s (unused, in a pool)", role, spec->id);
    else if (message_number(message, FIELD_OWNER_UID, 0) == 0)
        snprintf(description, sizeof(description), "cordon %s %s (profile %s, owner root)", role,
                 message_text(message, FIELD_NAME) ?: spec->id, message_text(message, FIELD_PROFILE));
    else
        snprintf(description, sizeof(description), "cordon %s %s", role, spec->id);
    properties_add(properties, "Description", "s", description);
}

static void add_common(Properties *properties, const Spec *spec, const char *role, Name runtime) {
    const Message *message = &spec->message;

    add_description(properties, spec, role);
    if (spec_is_standby(message))
        properties_add(properties, "CPUWeight", "t", BUILDING_CPU_WEIGHT);
    properties_add(properties, "Documentation", "as", 1, "man:cordonctl(1)");
    properties_add(properties, "Slice", "s", layout_slice(message).text);
    properties_add(properties, "After", "as", 1, "systemd-journald.service");
    properties_add(properties, "CollectMode", "s", "inactive-or-failed");
    properties_add(properties, "DynamicUser", "b", true);
    properties_add(properties, "RuntimeDirectory", "as", 1, runtime.text + strlen("/run/"));
    properties_add(properties, "MemorySwapMax", "t", UINT64_C(0));
    /* When the host itself runs out of memory, tasks go before its services. */
    properties_add(properties, "OOMScoreAdjust", "i", 200);
    /* journald drops what goes over this without a word, and 0 would mean its default. */
    properties_add(properties, "LogRateLimitIntervalUSec", "t", USEC_PER_SEC);
    properties_add(properties, "LogRateLimitBurst", "u", 100000000U);
}

static void add_limits(Properties *properties, const Message *spec) {
    Limits limits = tier_host_limits(spec);

    properties_add(properties, "MemoryMax", "t", limits.of[LIMIT_MEMORY] + MEMORY_HEADROOM);
    properties_add(properties, "TasksMax", "t", limits.of[LIMIT_PROCESSES] + PROCESS_HEADROOM);
    properties_add(properties, "CPUQuotaPerSecUSec", "t",
                   (limits.of[LIMIT_CPU] + CPU_HEADROOM_PERCENT) * USEC_PER_SEC / 100);
}

uint64_t systemd_backstop(const Message *spec) {
    Limits limits = limits_from_message(spec);
    uint64_t hold = egress_on_denied(spec) == ON_DENIED_FREEZE ? limits.of[LIMIT_HOLD] : 0;

    return saturating_add(limits.of[LIMIT_RUNTIME], limits.of[LIMIT_COLLECT] + hold + START_PATIENCE_USEC);
}

/* Its programs are in units/10-programs.conf.in. */
static void add_task(Properties *properties, const Spec *spec, int spec_fd, int startup) {
    add_common(properties, spec, "task", layout_runtime(spec->id, NULL));
    /* Not Requires=: a task whose gate has died goes on, without a network. */
    properties_add(properties, "Wants", "as", 1, layout_gate_unit(spec->id).text);
    if (audit_level_of(&spec->message) != AUDIT_LEVEL_COMMANDS) {
        properties_add(properties, "Wants", "as", 1, WATCHER_UNIT);
        properties_add(properties, "After", "as", 1, WATCHER_UNIT);
    }
    properties_add(properties, "RequiresMountsFor", "as", 1, CORDON_SCRATCH_DIR);
    properties_add(properties, "PrivateNetwork", "b", true);
    slurm_bind_task(properties, &spec->message);
    volumes_add_credentials(properties, &spec->message);
    properties_add_streams(properties, spec_fd, startup);
    /* SIGTERM goes to the keeper alone, which answers its callers before it kills the rest. */
    properties_add(properties, "KillMode", "s", "mixed");
    properties_add(properties, "TimeoutStopUSec", "t", 45 * USEC_PER_SEC);

    properties_add(properties, "DelegateControllers", "as", 4, "cpu", "memory", "io", "pids");
    properties_add(properties, "OOMPolicy", "s", "continue");
    add_limits(properties, &spec->message);
    properties_add(properties, "RuntimeMaxUSec", "t",
                   saturating_add(systemd_backstop(&spec->message), message_number(&spec->message, FIELD_STANDBY, 0)));
}

/* For a unit that lives and dies with the task's. DynamicUser= has made its file system read-only. */
static void add_companion(Properties *properties, const Spec *spec) {
    properties_add(properties, "BindsTo", "as", 1, layout_unit(spec->id).text);
    properties_add(properties, "CapabilityBoundingSet", "t", UINT64_C(0));
    properties_add(properties, "ProtectHome", "s", "yes");
    properties_add(properties, "ProtectProc", "s", "invisible");
    properties_add_rlimit(properties, "LimitCORE", 1);
}

/* The property holds a path. systemd decrypts the file, into memory that only the unit's user can read. */
static void add_credential(Properties *properties, const Grant *grant) {
    properties_add(properties, "LoadCredentialEncrypted", "a(ss)", 1, grant->credential,
                   vault_path(grant->credential).text);
}

/* The gate loads its own seccomp filter. */
static void add_gate(Properties *properties, const Spec *spec, int socket) {
    uint64_t connections = limits_from_message(&spec->message).of[LIMIT_OPEN_CONNECTIONS];
    uint64_t descriptors = GATE_DESCRIPTORS + GATE_DESCRIPTORS_PER_CONNECTION * connections;

    add_common(properties, spec, "gate of", layout_gate_runtime(spec->id));
    add_companion(properties, spec);
    properties_add_program(properties, egress_needs_inspection(&spec->message) ? "cordon-gate-inspect" : "cordon-gate");
    properties_add_streams(properties, socket, -1);
    properties_add(properties, "TimeoutStopUSec", "t", 8 * USEC_PER_SEC);

    properties_add(properties, "MemoryMax", "t", GATE_MEMORY + GATE_MEMORY_PER_CONNECTION * connections);
    properties_add(properties, "TasksMax", "t", GATE_THREADS);
    /* systemd starts the weightier of two units first, and the task takes longer to build than its gate. */
    if (!spec_is_standby(&spec->message))
        properties_add(properties, "CPUWeight", "t", UINT64_C(99));
    properties_add(properties, "CPUQuotaPerSecUSec", "t", USEC_PER_SEC);
    properties_add_rlimit(properties, "LimitNOFILE", descriptors);
}

static int add_minter(Properties *properties, Task *task, size_t index) {
    AUTO(draft_done) Draft order = spec_identity(&task->spec.message);
    const Grant *grant = &task->gate.grants.items[index];

    draft_number(&order, FIELD_OFFSET, index);
    int r = draft_seal(&order, 0);
    AUTO_CLOSE int order_fd = r < 0 ? r : seal(&order.buffer);
    AUTO_CLOSE int answer = order_fd < 0 ? order_fd : gate_expect_minter(task, index);
    if (answer < 0)
        return answer;

    properties_begin_unit(properties, task->manager->bus, layout_mint_unit(task->spec.id, index).text);
    add_common(properties, &task->spec, "minter of", layout_mint_runtime(task->spec.id, index));
    add_companion(properties, &task->spec);
    if (vault_has(grant->credential))
        add_credential(properties, grant);
    properties_add_program(properties, "cordon-mint");
    properties_add_streams(properties, order_fd, answer);
    /* At shutdown, Revoke= still needs the network. */
    properties_add(properties, "After", "as", 2, "network.target", "nss-lookup.target");
    properties_add(properties, "KillMode", "s", "mixed");
    properties_add(properties, "TimeoutStopUSec", "t", 3 * MINT_PATIENCE_USEC);
    properties_add(properties, "MemoryMax", "t", 512 * MIB);
    properties_add(properties, "TasksMax", "t", UINT64_C(128));
    properties_add(properties, "PrivateDevices", "b", true);
    properties_add(properties, "ProtectKernelTunables", "b", true);
    properties_add(properties, "ProtectControlGroups", "b", true);
    properties_add(properties, "RestrictNamespaces", "t", UINT64_C(0));
    properties_add(properties, "SystemCallFilter", "(bas)", true, 1, "@system-service");
    properties_add(properties, "SystemCallErrorNumber", "i", EPERM);
    return 0;
}

int systemd_start_task(Task *task, int startup, int gate, sd_bus_message_handler_t handler) {
    AUTO(properties_done) Properties properties = {0};
    const Grants *grants = &task->gate.grants;
    const Spec *spec = &task->spec;

    int r = slurm_start_units(task->manager->bus, &spec->message);
    AUTO_CLOSE int spec_fd = r < 0 ? r : seal(&spec->bytes);
    if (spec_fd < 0)
        return spec_fd;

    properties_begin_unit(&properties, task->manager->bus, layout_unit(spec->id).text);
    add_task(&properties, spec, spec_fd, startup);
    for (size_t i = 0; i < grants->count; i++)
        if (grants->items[i].mint)
            properties_add(&properties, "Wants", "as", 1, layout_mint_unit(spec->id, i).text);

    properties_begin_unit(&properties, task->manager->bus, layout_gate_unit(spec->id).text);
    add_gate(&properties, spec, gate);
    for (size_t i = 0; i < grants->count; i++)
        if (!grants->items[i].mint)
            add_credential(&properties, &grants->items[i]);

    for (size_t i = 0; i < grants->count && r >= 0; i++)
        if (grants->items[i].mint)
            r = add_minter(&properties, task, i);
    return r < 0 ? r : properties_send(&properties, handler, task, &task->systemd_call);
}

static int restore_weight(sd_bus *bus, Name unit, sd_bus_message_handler_t handler, Task *task) {
    AUTO(properties_done) Properties properties = {0};

    properties_begin_change(&properties, bus, unit.text);
    properties_add(&properties, "CPUWeight", "t", UNLIMITED);
    return properties_send(&properties, handler, task, task ? &task->systemd_call : NULL);
}

int systemd_restore_priority(Task *task, sd_bus_message_handler_t handler) {
    int r = restore_weight(task->manager->bus, layout_gate_unit(task->spec.id), NULL, NULL);

    task->systemd_call = sd_bus_slot_unref(task->systemd_call);
    return r < 0 ? r : restore_weight(task->manager->bus, layout_unit(task->spec.id), handler, task);
}

int systemd_change_limits(Task *task, const Message *order, sd_bus_message_handler_t handler) {
    Limits built = limits_from_message(&task->spec.message), wanted = limits_from_message(order);
    AUTO(properties_done) Properties properties = {0};

    if (built.of[LIMIT_MEMORY] == wanted.of[LIMIT_MEMORY] && built.of[LIMIT_CPU] == wanted.of[LIMIT_CPU] &&
        built.of[LIMIT_PROCESSES] == wanted.of[LIMIT_PROCESSES])
        return 0;
    properties_begin_change(&properties, task->manager->bus, layout_unit(task->spec.id).text);
    add_limits(&properties, order);

    int r = properties_send(&properties, handler, task, &task->systemd_call);
    return r < 0 ? r : 1;
}

static void describe(const Task *task, Name unit, const char *role) {
    AUTO(properties_done) Properties properties = {0};

    properties_begin_change(&properties, task->manager->bus, unit.text);
    add_description(&properties, &task->spec, role);
    (void) properties_send(&properties, NULL, NULL, NULL);
}

void systemd_describe_task(const Task *task) {
    describe(task, layout_unit(task->spec.id), "task");
    describe(task, layout_gate_unit(task->spec.id), "gate of");
}

void systemd_stop_task(sd_bus *bus, const char *id) {
    unit_stop(bus, layout_unit(id).text);
}
