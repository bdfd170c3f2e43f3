#include "keeper/cgroup.h"

#include <inttypes.h>

#include "keeper/group.h"
#include "unit/usage.h"

static Name cgroup_of(const Group *group) {
    return group ? name_format(CGROUP_COMMANDS "/%" PRIu64, group->handle) : name_format(CGROUP_COMMANDS);
}

static int write_file(const Keeper *keeper, const char *cgroup, const char *file, const char *value) {
    return keeper->tier->cgroups->write(keeper, name_format("%s/%s", cgroup, file).text, value);
}

static Buffer read_file(const Keeper *keeper, const char *cgroup, const char *file) {
    Buffer text = {0};

    (void) keeper->tier->cgroups->read(keeper, name_format("%s/%s", cgroup, file).text, &text, 32 * MIB);
    return text;
}

int cgroup_open_group(Keeper *keeper, Group *group, Error *error) {
    Name cgroup = cgroup_of(group);

    int r = keeper->tier->cgroups->make(keeper, cgroup.text);
    if (r < 0)
        return error_errno(error, r, "cannot make the command's cgroup");

    /* The limit that binds is the payload's. This copy is for runtimes that size their heap by their own cgroup. */
    r = write_file(keeper, cgroup.text, "memory.max", name_format("%" PRIu64, keeper->limits.of[LIMIT_MEMORY]).text);
    if (r >= 0)
        r = write_file(keeper, cgroup.text, "memory.oom.group", "1");
    if (r < 0) {
        (void) cgroup_close_group(keeper, group);
        return error_errno(error, r, "cannot limit the command's cgroup");
    }
    return 0;
}

int cgroup_close_group(Keeper *keeper, Group *group) {
    return keeper->tier->cgroups->remove(keeper, cgroup_of(group).text);
}

int cgroup_act(Keeper *keeper, const Group *group, Action action) {
    static const struct {
        const char *cgroup, *file, *value;
    } actions[] = {
        [ACTION_KILL] = {NULL, "cgroup.kill", "1"},
        [ACTION_FREEZE] = {NULL, "cgroup.freeze", "1"},
        [ACTION_THAW] = {NULL, "cgroup.freeze", "0"},
        [ACTION_KILL_TRANSFERS] = {CGROUP_TRANSFERS, "cgroup.kill", "1"},
    };
    Name own = cgroup_of(group);

    return write_file(keeper, actions[action].cgroup ?: own.text, actions[action].file, actions[action].value);
}

static uint64_t read_number(const Keeper *keeper, const char *cgroup, const char *file, const char *key) {
    AUTO(buffer_done) Buffer text = read_file(keeper, cgroup, file);

    return cgroup_parse_counter(buffer_data(&text), key);
}

static uint64_t count_threads(const Keeper *keeper, const char *cgroup) {
    AUTO(buffer_done) Buffer threads = read_file(keeper, cgroup, "cgroup.threads");
    uint64_t count = 0;

    for (const char *line = buffer_data(&threads); (line = strchr(line, '\n')); line++)
        count++;
    return count;
}

static uint64_t count_written(const Keeper *keeper, const char *cgroup) {
    AUTO(buffer_done) Buffer text = read_file(keeper, cgroup, "io.stat");

    return cgroup_parse_io_bytes(buffer_data(&text), tier_scratch_device(keeper), "wbytes") +
           read_number(keeper, cgroup, "memory.stat", "file_dirty");
}

uint64_t cgroup_count(const Keeper *keeper, const Group *group, Counter counter) {
    static const struct {
        const char *file, *key;
        bool is_payloads; /* without a Group */
    } counters[COUNTER_COUNT] = {
        [COUNTER_POPULATED] = {"cgroup.events", "populated"},
        [COUNTER_THREADS] = {"pids.current"},
        [COUNTER_OOM_KILLS] = {"memory.events", "oom_kill", .is_payloads = true},
        [COUNTER_THREADS_PEAK] = {"pids.peak"},
        [COUNTER_REFUSED_FORKS] = {"pids.events", "max"},
        [COUNTER_OOMS] = {"memory.events", "oom", .is_payloads = true},
        [COUNTER_FROZEN] = {"cgroup.events", "frozen"},
        [COUNTER_WRITEBACK] = {"memory.stat", "file_writeback"},
        [COUNTER_CPU_USEC] = {"cpu.stat", "usage_usec"},
        [COUNTER_MEMORY_PEAK] = {"memory.peak"},
    };
    Name cgroup = !group && counters[counter].is_payloads ? name_format(CGROUP_PAYLOAD) : cgroup_of(group);

    /* A command's cgroup has no pids controller. */
    if (group && counter == COUNTER_THREADS)
        return count_threads(keeper, cgroup.text);
    if (counter == COUNTER_WRITTEN)
        return count_written(keeper, cgroup.text);
    return read_number(keeper, cgroup.text, counters[counter].file, counters[counter].key);
}
