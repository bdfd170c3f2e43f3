#include "daemon/systemd.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "policy/egress.h"

#define SYSTEMD "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"

/* The limits themselves are on the payload cgroup. The unit's are these higher, for keeper, init and file calls. */
#define MEMORY_HEADROOM (384 * MIB)
#define PROCESS_HEADROOM (JOBS_RUNNING_MAX + 16)
#define CPU_HEADROOM_PERCENT 100

/* Mostly for the kernel's socket buffers: those of the first 64 connections may grow to 6M. */
#define GATE_MEMORY (512 * MIB)
#define GATE_MEMORY_PER_CONNECTION (512 * KIB)
#define GATE_DESCRIPTORS 2048
#define GATE_DESCRIPTORS_PER_CONNECTION 4
#define GATE_THREADS UINT64_C(16)

/* A message of unit properties that remembers its first failure. */
typedef struct Properties {
    sd_bus_message *message;
    int result;
} Properties;

static void add(Properties *properties, const char *name, const char *type, ...) {
    va_list arguments;
    int r = properties->result;

    va_start(arguments, type);
    if (r >= 0 && (r = sd_bus_message_open_container(properties->message, 'r', "sv")) >= 0 &&
        (r = sd_bus_message_append(properties->message, "s", name)) >= 0 &&
        (r = sd_bus_message_open_container(properties->message, 'v', type)) >= 0 &&
        (r = sd_bus_message_appendv(properties->message, type, arguments)) >= 0 &&
        (r = sd_bus_message_close_container(properties->message)) >= 0)
        r = sd_bus_message_close_container(properties->message);
    va_end(arguments);
    properties->result = r;
}

/* The spec is a descriptor, not properties, so systemd neither expands nor shows what a caller put in it. */
static int seal_spec(const Spec *spec) {
    AUTO_CLOSE int fd = memfd_create("cordon-spec", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;

    int r = fd_write_all(fd, buffer_data(&spec->bytes), spec->bytes.size);
    if (r >= 0 && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        r = -errno;
    return r < 0 ? r : TAKE_FD(fd);
}

static void add_common(Properties *properties, const Spec *spec, const char *role, Name runtime) {
    const Message *message = &spec->message;
    char description[256];

    snprintf(description, sizeof(description), "cordon %s %s (profile %s, owner %s)", role,
             message_text(message, FIELD_NAME) ?: spec->id, message_text(message, FIELD_PROFILE),
             message_text(message, FIELD_OWNER));
    add(properties, "Description", "s", description);
    add(properties, "Documentation", "as", 1, "man:cordonctl(1)");
    add(properties, "Slice", "s", layout_slice(message).text);
    add(properties, "After", "as", 1, "systemd-journald.service");
    add(properties, "CollectMode", "s", "inactive-or-failed");
    add(properties, "DynamicUser", "b", true);
    add(properties, "RuntimeDirectory", "as", 1, runtime.text + strlen("/run/"));
    add(properties, "MemorySwapMax", "t", UINT64_C(0));
    /* When the host itself runs out of memory, tasks go before its services. */
    add(properties, "OOMScoreAdjust", "i", 200);
    add(properties, "StandardError", "s", "journal");
    /* journald drops what goes over this without a word, and 0 would mean its default. */
    add(properties, "LogRateLimitIntervalUSec", "t", USEC_PER_SEC);
    add(properties, "LogRateLimitBurst", "u", 100000000U);
}

static void add_task(Properties *properties, const Spec *spec, int spec_fd, int startup) {
    Limits limits = limits_from_message(&spec->message);
    uint64_t hold = egress_on_denied(&spec->message) == ON_DENIED_FREEZE ? limits.of[LIMIT_HOLD] : 0;

    add_common(properties, spec, "task", layout_runtime(spec->id, NULL));
    /* Not Requires=: a task whose gate has died goes on, without a network. */
    add(properties, "Wants", "as", 1, layout_gate_unit(spec->id).text);
    add(properties, "RequiresMountsFor", "as", 1, CORDON_SCRATCH_DIR);
    add(properties, "PrivateNetwork", "b", true);
    add(properties, "ExecStartEx", "a(sasas)", 1, CORDON_LIBEXEC_DIR "/cordon-setup", 1, "cordon-setup", 1,
        "privileged");
    add(properties, "ExecStopPostEx", "a(sasas)", 1, CORDON_LIBEXEC_DIR "/cordon-sweep", 1, "cordon-sweep", 1,
        "privileged");
    add(properties, "StandardInputFileDescriptor", "h", spec_fd);
    add(properties, "StandardOutputFileDescriptor", "h", startup);
    /* SIGTERM goes to the keeper alone, which answers its callers before it kills the rest. */
    add(properties, "KillMode", "s", "mixed");
    add(properties, "TimeoutStopUSec", "t", 45 * USEC_PER_SEC);

    add(properties, "DelegateControllers", "as", 4, "cpu", "memory", "io", "pids");
    add(properties, "OOMPolicy", "s", "continue");
    add(properties, "MemoryMax", "t", limits.of[LIMIT_MEMORY] + MEMORY_HEADROOM);
    add(properties, "TasksMax", "t", limits.of[LIMIT_PROCESSES] + PROCESS_HEADROOM);
    add(properties, "CPUQuotaPerSecUSec", "t", (limits.of[LIMIT_CPU] + CPU_HEADROOM_PERCENT) * USEC_PER_SEC / 100);
    /* A backstop, behind every clock of the keeper's. */
    add(properties, "RuntimeMaxUSec", "t",
        saturating_add(limits.of[LIMIT_RUNTIME], limits.of[LIMIT_COLLECT] + hold + START_PATIENCE_USEC));
}

/* DynamicUser= makes the file system read-only, and the gate loads its own seccomp filter. */
static void add_gate(Properties *properties, const Spec *spec, int socket) {
    uint64_t connections = limits_from_message(&spec->message).of[LIMIT_OPEN_CONNECTIONS];
    uint64_t descriptors = GATE_DESCRIPTORS + GATE_DESCRIPTORS_PER_CONNECTION * connections;

    add_common(properties, spec, "gate of", layout_gate_runtime(spec->id));
    /* It exits when the keeper does. This is for one that does not. */
    add(properties, "BindsTo", "as", 1, layout_unit(spec->id).text);
    add(properties, "ExecStart", "a(sasb)", 1, CORDON_LIBEXEC_DIR "/cordon-gate", 1, "cordon-gate", false);
    add(properties, "StandardInputFileDescriptor", "h", socket);
    add(properties, "StandardOutput", "s", "null");
    add(properties, "TimeoutStopUSec", "t", 8 * USEC_PER_SEC);

    add(properties, "CapabilityBoundingSet", "t", UINT64_C(0));
    add(properties, "ProtectHome", "s", "yes");
    add(properties, "ProtectProc", "s", "invisible");
    add(properties, "MemoryMax", "t", GATE_MEMORY + GATE_MEMORY_PER_CONNECTION * connections);
    add(properties, "TasksMax", "t", GATE_THREADS);
    add(properties, "CPUQuotaPerSecUSec", "t", USEC_PER_SEC);
    add(properties, "LimitNOFILE", "t", descriptors);
    add(properties, "LimitNOFILESoft", "t", descriptors);
    add(properties, "LimitCORE", "t", UINT64_C(1));
    add(properties, "LimitCORESoft", "t", UINT64_C(1));
}

int systemd_start_task(sd_bus *bus, const Spec *spec, int startup, int gate, sd_bus_message_handler_t handler,
                       void *userdata, sd_bus_slot **ret_slot) {
    AUTO(sd_bus_message_unrefp) sd_bus_message *call = NULL;
    int r;

    AUTO_CLOSE int spec_fd = seal_spec(spec);
    if (spec_fd < 0)
        return spec_fd;
    if ((r = sd_bus_message_new_method_call(bus, &call, SYSTEMD, "StartTransientUnit")) < 0 ||
        (r = sd_bus_message_append(call, "ss", layout_unit(spec->id).text, "fail")) < 0 ||
        (r = sd_bus_message_open_container(call, 'a', "(sv)")) < 0)
        return r;

    Properties properties = {call};
    add_task(&properties, spec, spec_fd, startup);
    /* As an auxiliary unit, the gate comes to exist in the same step, or neither does. */
    if ((r = properties.result) < 0 || (r = sd_bus_message_close_container(call)) < 0 ||
        (r = sd_bus_message_open_container(call, 'a', "(sa(sv))")) < 0 ||
        (r = sd_bus_message_open_container(call, 'r', "sa(sv)")) < 0 ||
        (r = sd_bus_message_append(call, "s", layout_gate_unit(spec->id).text)) < 0 ||
        (r = sd_bus_message_open_container(call, 'a', "(sv)")) < 0)
        return r;
    add_gate(&properties, spec, gate);
    r = properties.result;
    for (int depth = 3; depth > 0 && r >= 0; depth--)
        r = sd_bus_message_close_container(call);
    return r < 0 ? r : sd_bus_call_async(bus, ret_slot, call, handler, userdata, UINT64_MAX);
}

void systemd_stop_task(sd_bus *bus, const char *id) {
    int r = sd_bus_call_method_async(bus, NULL, SYSTEMD, "StopUnit", NULL, NULL, "ss", layout_unit(id).text, "replace");

    if (r < 0)
        log_warning("Cannot ask systemd to stop task %s: %s", id, strerror(-r));
}
