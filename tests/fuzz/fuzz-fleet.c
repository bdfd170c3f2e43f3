/* The names that come with several machines: -H's, a collector's files, and Slurm's cgroups. */

#include "fuzz.h"

#include "client/remote.h"
#include "daemon/slurm-text.h"
#include "trail/collector.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_FREE char *text = strndup((const char *) data, size);
    uint8_t mask[CPU_MASK_SIZE];
    const char *machine;
    Remote remote;
    SlurmJob job;
    Error error;

    if (remote_parse(text, &remote, &error) >= 0)
        require(remote.destination[0] && remote.destination[0] != '-' && !strpbrk(remote.destination, " \n$`'\";|&"));

    size_t length = collector_machine_of(text, &machine);
    require(length == 0 || machine + length < text + strlen(text));

    if (slurm_parse_cgroup(text, &job) > 0)
        require(job.id > 0 && startswith(job.cgroup.text, SLURM_PARENT) && strstr(text, job.cgroup.text));
    int used = slurm_parse_cpus(text, mask);
    require(used < 0 || (used <= CPU_MASK_SIZE && mask[used - 1] != 0));
    return 0;
}
