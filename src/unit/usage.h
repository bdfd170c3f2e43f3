#pragma once

/* What a task has used, from the kernel's counters and the ledger. */

#include "unit/ledger.h"
#include "wire/message.h"

/* X(item, its key in the Usage property and, in upper case, in the stop record) */
#define USAGE_ITEMS(X) \
    X(RUNTIME, "runtime_usec") \
    X(CPU, "cpu_usec") \
    X(MEMORY, "memory_current") \
    X(MEMORY_PEAK, "memory_peak") \
    X(PROCESSES, "tasks_current") \
    X(SCRATCH, "scratch_used") \
    X(READ, "io_read_bytes") \
    X(WRITTEN, "io_write_bytes") \
    X(COMMANDS, "commands") \
    X(SNAPSHOTS, "snapshot_used")

typedef enum UsageItem {
#define X(item, key) USAGE_##item,
    USAGE_ITEMS(X)
#undef X
    USAGE_COUNT,
} UsageItem;

typedef struct Usage {
    uint64_t of[USAGE_COUNT];
} Usage;

extern const char *const usage_keys[USAGE_COUNT];

Usage usage_read(const Message *spec, const Ledger *ledger);

/* A cgroup file's one number, or with a key, the number after it on the first line that has it. 0 if there is none. */
uint64_t cgroup_counter(int directory, const char *cgroup, const char *file, const char *key);
/* The same, in the file's text. */
uint64_t cgroup_parse_counter(const char *text, const char *key);
/* "rbytes" or "wbytes" on one block device, in the text of io.stat. */
uint64_t cgroup_parse_io_bytes(const char *text, uint64_t device, const char *key);
