#include "policy/limit.h"

#include <endian.h>

const LimitInfo limit_info[LIMIT_COUNT] = {
    [LIMIT_MEMORY] = {"Task", "MemoryMax", "memory_max", "memory", QUANTITY_SIZE, GIB, 8 * MIB, 64 * TIB},
    [LIMIT_CPU] = {"Task", "CPUQuota", "cpu_quota", "CPU", QUANTITY_PERCENT, 100, 1, 102400},
    [LIMIT_PROCESSES] = {"Task", "TasksMax", "tasks_max", "process", QUANTITY_COUNT, 256, 1, 4000000},
    [LIMIT_DESCRIPTORS] = {"Task", "LimitNOFILE", "limit_nofile", "descriptor", QUANTITY_COUNT, 4096, 16, 524288},
    [LIMIT_SCRATCH] = {"Task", "ScratchSize", "scratch_size", "disk", QUANTITY_SIZE, 2 * GIB, 8 * MIB, 8 * TIB},
    [LIMIT_READ_BANDWIDTH] = {"Task", "IOReadBandwidthMax", "io_read_bandwidth_max", "disk read", QUANTITY_SIZE, GIB,
                              64 * KIB, UNLIMITED},
    [LIMIT_WRITE_BANDWIDTH] = {"Task", "IOWriteBandwidthMax", "io_write_bandwidth_max", "disk write", QUANTITY_SIZE,
                               512 * MIB, 64 * KIB, UNLIMITED},
    [LIMIT_READ_IOPS] = {"Task", "IOReadIOPSMax", "io_read_iops_max", "disk read", QUANTITY_COUNT, 100000, 10,
                         UNLIMITED},
    [LIMIT_WRITE_IOPS] = {"Task", "IOWriteIOPSMax", "io_write_iops_max", "disk write", QUANTITY_COUNT, 100000, 10,
                          UNLIMITED},
    [LIMIT_RUNTIME] = {"Task", "RuntimeMaxSec", "runtime_max_usec", "time", QUANTITY_TIME, USEC_PER_HOUR, USEC_PER_MSEC,
                       UNLIMITED},
    [LIMIT_IDLE] = {"Task", "IdleTimeoutSec", "idle_timeout_usec", "idle time", QUANTITY_TIME, 15 * USEC_PER_MINUTE,
                    USEC_PER_SEC, UNLIMITED},
    [LIMIT_COMMANDS] = {"Task", "CommandsMax", "commands_max", "command", QUANTITY_COUNT, 10000, 1, UNLIMITED},
    [LIMIT_COLLECT] = {"Task", "CollectSec", "collect_usec", "collection time", QUANTITY_TIME, 5 * USEC_PER_MINUTE, 0,
                       USEC_PER_DAY},
    [LIMIT_CONNECTIONS] = {"Network", "ConnectionsMax", "connections_max", "connection", QUANTITY_COUNT, 1000000, 0,
                           UNLIMITED},
    [LIMIT_OPEN_CONNECTIONS] = {"Network", "OpenConnectionsMax", "open_connections_max", "open connection",
                                QUANTITY_COUNT, 2048, 1, 32768},
    [LIMIT_BYTES_SENT] = {"Network", "BytesSentMax", "bytes_sent_max", "upload", QUANTITY_SIZE, 16 * GIB, 0, UNLIMITED},
    [LIMIT_BYTES_RECEIVED] = {"Network", "BytesReceivedMax", "bytes_received_max", "download", QUANTITY_SIZE, 256 * GIB,
                              0, UNLIMITED},
    [LIMIT_HOLD] = {"Network", "HoldSec", "hold_usec", "hold time", QUANTITY_TIME, USEC_PER_HOUR, USEC_PER_SEC,
                    30 * USEC_PER_DAY},
    [LIMIT_APPROVAL] = {"Network", "ApprovalTimeoutSec", "approval_timeout_usec", "approval time", QUANTITY_TIME,
                        5 * USEC_PER_MINUTE, USEC_PER_SEC, USEC_PER_DAY},
    [LIMIT_SNAPSHOTS] = {"Task", "SnapshotSizeMax", "snapshot_size_max", "snapshot", QUANTITY_SIZE, 16 * GIB, 0,
                         UNLIMITED},
    [LIMIT_AUDIT_RECORDS] = {"Task", "AuditRecordsMax", "audit_records_max", "audit record", QUANTITY_COUNT, 1000000,
                             100, UNLIMITED},
    [LIMIT_AUDIT_SIZE] = {"Task", "AuditSizeMax", "audit_size_max", "audit size", QUANTITY_SIZE, 512 * MIB, 64 * KIB,
                          UNLIMITED},
};

Limit limit_by_key(const char *key) {
    Limit limit = 0;

    while (limit < LIMIT_COUNT && !streq(limit_info[limit].key, key))
        limit++;
    return limit;
}

int limit_parse(Limit limit, const char *text, uint64_t *ret, Error *error) {
    const LimitInfo *info = &limit_info[limit];

    return quantity_parse_within(info->quantity, text, info->minimum, info->maximum, ret, error);
}

Limits limits_default(void) {
    Limits limits;

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        limits.of[limit] = limit_info[limit].fallback;
    return limits;
}

uint64_t limits_cpu_count(const Limits *limits) {
    return (limits->of[LIMIT_CPU] + 99) / 100;
}

void limits_to_field(const Limits *limits, Draft *draft, Field field) {
    Limits encoded;

    for (Limit limit = 0; limit < LIMIT_COUNT; limit++)
        encoded.of[limit] = htole64(limits->of[limit]);
    draft_bytes(draft, field, encoded.of, sizeof(encoded.of));
}

void limits_to_draft(const Limits *limits, Draft *draft) {
    limits_to_field(limits, draft, FIELD_LIMITS);
}

Limits limits_from_value(Value value) {
    Limits limits = limits_default();

    for (size_t i = 0; i < MIN(value.size / sizeof(uint64_t), LIMIT_COUNT); i++)
        limits.of[i] = value_number(&(Value){.data = value.data + i * sizeof(uint64_t), .size = sizeof(uint64_t)});
    return limits;
}

Limits limits_from_message(const Message *message) {
    return limits_from_value(message_value(message, FIELD_LIMITS));
}
