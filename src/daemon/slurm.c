#include "daemon/slurm.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>

#include "base/fd.h"
#include "base/strv.h"
#include "daemon/peer.h"
#include "daemon/slurm-text.h"

#define LABEL "slurm.job="

static bool host_has_slurm(void) {
    glob_t found;

    int r = glob(CGROUP_MOUNT SLURM_PARENT "*" SLURM_SCOPE, GLOB_NOSORT, NULL, &found);
    globfree(&found);
    return r != GLOB_NOMATCH;
}

/* The process that connected may have gone, and its number may be another's. One of the same user's will do: they
 * could have called from that one. */
static int find_job(pid_t pid, uid_t caller, SlurmJob *ret) {
    AUTO(buffer_done) Buffer status = {0}, cgroup = {0};
    char *rest;

    AUTO_CLOSE int process = open(name_format("/proc/%d", pid).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (process < 0 || file_read(process, "status", &status, MIB) < 0 || file_read(process, "cgroup", &cgroup, MIB) < 0)
        return -ESRCH;

    const char *uids = strstr(buffer_data(&status), "\nUid:");
    if (!uids || (strtoul(uids + strlen("\nUid:"), &rest, 10) != caller && strtoul(rest, NULL, 10) != caller))
        return -ESRCH;
    return slurm_parse_cgroup(buffer_data(&cgroup), ret);
}

int slurm_add_to_spec(sd_bus_message *call, uid_t caller, Draft *spec, char ***labels, Error *error) {
    const Peer *peer = peer_of(call);
    SlurmJob job;

    int r = host_has_slurm() ? find_job(peer ? peer->pid : 0, caller, &job) : 0;
    if (r < 0)
        return error_set(error, ERROR_START_FAILED, "cannot tell which Slurm job the caller is in: %s",
                         r == -ESRCH ? "the process that connected to the bus is gone"
                                     : "its cgroup is Slurm's, but is not named job_ID");
    if (r == 0)
        return 0;

    draft_number(spec, FIELD_BATCH_JOB, job.id);
    draft_text(spec, FIELD_BATCH_CGROUP, job.cgroup.text);
    return strv_assign(labels, name_format(LABEL "%" PRIu32, job.id).text) < 0 ? error_oom(error) : 0;
}

bool slurm_gave_label(const Message *spec, const char *label) {
    return message_number(spec, FIELD_BATCH_JOB, 0) > 0 && startswith(label, LABEL);
}

static Name unit_of(const Message *spec) {
    return name_format("cordon-slurm-%" PRIu64 "-%" PRIu64 ".service", message_number(spec, FIELD_OWNER_UID, 0),
                       message_number(spec, FIELD_BATCH_JOB, 0));
}

/* A file is missing where Slurm does not use that controller, and so sets no such limit. */
static int add_allocation(Properties *properties, int cgroup) {
    AUTO(buffer_done) Buffer cpus = {0}, memory = {0};
    uint8_t mask[CPU_MASK_SIZE];

    int r = file_read(cgroup, "cpuset.cpus.effective", &cpus, 64 * KIB);
    if (r >= 0 && (r = slurm_parse_cpus(buffer_data(&cpus), mask)) >= 0)
        properties_add_bytes(properties, "AllowedCPUs", mask, (size_t) r);
    if (r < 0 && r != -ENOENT)
        return r;

    r = file_read(cgroup, "memory.max", &memory, KIB);
    if (r >= 0 && !startswith(buffer_data(&memory), "max"))
        properties_add(properties, "MemoryMax", "t", (uint64_t) strtoull(buffer_data(&memory), NULL, 10));
    return r == -ENOENT ? 0 : MIN(r, 0);
}

/* Without the unit, systemd refuses the task that is bound to it. */
static int on_started(sd_bus_message *reply, void *userdata, sd_bus_error *unused) {
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);

    if (refusal && !sd_bus_error_has_name(refusal, "org.freedesktop.systemd1.UnitExists"))
        log_warning("Cannot start the unit of a Slurm job: %s", refusal->message ?: refusal->name);
    return 0;
}

int slurm_start_units(sd_bus *bus, const Message *spec) {
    const char *path = message_text(spec, FIELD_BATCH_CGROUP);
    uint64_t id = message_number(spec, FIELD_BATCH_JOB, 0);
    AUTO(properties_done) Properties properties = {0};

    if (!path)
        return 0;
    AUTO_CLOSE int cgroup = open(name_format(CGROUP_MOUNT "%s", path).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int events = cgroup < 0 ? -1 : openat(cgroup, "cgroup.events", O_RDONLY | O_CLOEXEC);
    if (events < 0)
        return errno == ENOENT ? -ECANCELED : -errno;

    properties_begin_unit(&properties, bus, unit_of(spec).text);
    properties_add(&properties, "Description", "s", name_format("cordon's tie to Slurm job %" PRIu64, id).text);
    properties_add(&properties, "Slice", "s", layout_slice(spec).text);
    properties_add(&properties, "CollectMode", "s", "inactive-or-failed");
    properties_add(&properties, "DynamicUser", "b", true);
    properties_add(&properties, "CapabilityBoundingSet", "t", UINT64_C(0));
    /* Its death would end all of the job's tasks. */
    properties_add(&properties, "OOMScoreAdjust", "i", -900);
    properties_add_program(&properties, "cordon-slurm");
    properties_add_streams(&properties, events, -1);

    properties_begin_unit(&properties, bus, layout_slice(spec).text);
    properties_add(&properties, "Description", "s", name_format("cordon tasks of Slurm job %" PRIu64, id).text);
    properties_add(&properties, "StopWhenUnneeded", "b", true);
    return add_allocation(&properties, cgroup) ?: properties_send(&properties, on_started, NULL, NULL);
}

void slurm_bind_task(Properties *properties, const Message *spec) {
    if (!message_text(spec, FIELD_BATCH_CGROUP))
        return;
    properties_add(properties, "BindsTo", "as", 1, unit_of(spec).text);
    properties_add(properties, "After", "as", 1, unit_of(spec).text);
}
