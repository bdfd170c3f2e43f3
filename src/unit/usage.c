#include "unit/usage.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/text.h"
#include "unit/layout.h"

const char *const usage_keys[USAGE_COUNT] = {
#define X(item, key) key,
    USAGE_ITEMS(X)
#undef X
};

static uint64_t number_after(const char *text, const char *key) {
    for (const char *at = text; (at = strstr(at, key)); at++)
        if ((at == text || strchr(WHITESPACE, at[-1])) && (at[strlen(key)] == ' ' || at[strlen(key)] == '='))
            return strtoull(at + strlen(key) + 1, NULL, 10);
    return 0;
}

static Buffer cgroup_read(int directory, const char *cgroup, const char *file) {
    Buffer text = {0};
    char path[NAME_MAX];

    snprintf(path, sizeof(path), "%s/%s", cgroup, file);
    (void) file_read(directory, path, &text, 64 * KIB);
    return text;
}

uint64_t cgroup_parse_counter(const char *text, const char *key) {
    return key ? number_after(text, key) : strtoull(text, NULL, 10);
}

uint64_t cgroup_counter(int directory, const char *cgroup, const char *file, const char *key) {
    AUTO(buffer_done) Buffer text = cgroup_read(directory, cgroup, file);

    return cgroup_parse_counter(buffer_data(&text), key);
}

uint64_t cgroup_parse_io_bytes(const char *text, uint64_t device, const char *key) {
    char start[32];

    snprintf(start, sizeof(start), "%u:%u r", major(device), minor(device));
    /* Some kernels leave out the newline after a device that has seen no I/O, so go by words. */
    for (const char *at = text; (at = strstr(at, start)); at++)
        if (at == text || strchr(WHITESPACE, at[-1]))
            return number_after(at, key);
    return 0;
}

static uint64_t cgroup_io_bytes(int directory, const char *cgroup, uint64_t device, const char *key) {
    AUTO(buffer_done) Buffer text = cgroup_read(directory, cgroup, "io.stat");

    return cgroup_parse_io_bytes(buffer_data(&text), device, key);
}

Usage usage_read(const Message *spec, const Ledger *ledger) {
    AUTO_CLOSE int unit = open(layout_cgroup(spec).text, O_PATH | O_DIRECTORY | O_CLOEXEC);

    return (Usage){{
        [USAGE_RUNTIME] = ledger->started_monotonic ? now_usec(CLOCK_MONOTONIC) - ledger->started_monotonic : 0,
        [USAGE_CPU] = cgroup_counter(unit, CGROUP_PAYLOAD, "cpu.stat", "usage_usec"),
        [USAGE_MEMORY] = cgroup_counter(unit, CGROUP_PAYLOAD, "memory.current", NULL),
        [USAGE_MEMORY_PEAK] = cgroup_counter(unit, CGROUP_PAYLOAD, "memory.peak", NULL),
        [USAGE_PROCESSES] = cgroup_counter(unit, CGROUP_COMMANDS, "pids.current", NULL) + ledger->guest_threads,
        [USAGE_SCRATCH] = ledger->scratch_used,
        [USAGE_READ] = cgroup_io_bytes(unit, CGROUP_PAYLOAD, ledger->scratch_device, "rbytes"),
        [USAGE_WRITTEN] = cgroup_io_bytes(unit, CGROUP_PAYLOAD, ledger->scratch_device, "wbytes"),
        [USAGE_COMMANDS] = ledger->commands,
        [USAGE_SNAPSHOTS] = ledger->store_used,
    }};
}
