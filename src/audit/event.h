#pragma once

/* The catalogue of audit records. A new event is a row here and an entry in cordon.catalog. */

#include <syslog.h>

#include "base/macro.h"

/* X(event, CORDON_EVENT, MESSAGE_ID, priority) */
#define AUDIT_EVENTS(X) \
    X(START, "start", "b52b660a3e1f496cacc84e799310a91b", LOG_INFO) \
    X(STOP, "stop", "d1c5aa4eb90945abb10ba69e84538cdc", LOG_INFO) \
    X(COMMAND, "command", "6ae10a3784424d5cacc1ff42d0d2723f", LOG_INFO) \
    X(COMMAND_EXIT, "command-exit", "718ccd6c39794b028a3c4993b7703cd5", LOG_INFO) \
    X(TRANSFER, "transfer", "e8d02eb451d24b96a308981292bdb96e", LOG_INFO) \
    X(LIMIT, "limit", "408beac4c68a49218ed88d5e0f140a27", LOG_WARNING) \
    X(FREEZE, "freeze", "6bdf76263e9c4650a635cf4f2365aa96", LOG_NOTICE) \
    X(THAW, "thaw", "34f965cf25904ab8b9e383ce98d74de6", LOG_NOTICE) \
    X(NOTE, "note", "640605c2e66f4e2792c7bce1704e3c7d", LOG_INFO) \
    X(OUTPUT, "output", "30c65b14390840dab2f59fc9786e61e4", LOG_INFO) \
    X(RECORDING, "recording", "f3b7a6c25d0e4c7f9a41d58e62b0c913", LOG_INFO) \
    X(GATE_EXIT, "gate-exit", "64393c906b0f4db0a60e580a0a1528bc", LOG_ERR) \
    X(LOST, "lost", "ec8270a75d6e4449aa7723bb6747fbd3", LOG_ERR) \
    X(HTTP, "http", "5a50e46b89744c4e8162fc0b84737647", LOG_INFO) \
    X(SECRET, "secret", "0d3d4840ecd9467ea64d4f909e72b36e", LOG_NOTICE) \
    X(APPROVAL, "approval", "e725a640a1bf44d389568d481873cc91", LOG_NOTICE) \
    X(EXEC, "exec", "a1de40fa6c8e4fd38a65743a9ba1e3dd", LOG_INFO) \
    X(EXEC_EXIT, "exec-exit", "2d3df0e697e34fc08d794e6880be4149", LOG_INFO) \
    X(FILE, "file", "c9d47372532b4446bc3c71ecf7ac22ce", LOG_INFO) \
    X(SYSCALL, "syscall", "63b0cb6c91644b07a03b6754ad5da338", LOG_WARNING) \
    X(IMAGE, "image", "733e501df071404cbd259f212c9ab02e", LOG_NOTICE) \
    X(DNS, "dns", "9d02d8cb8d2f4fe59cf17b0a6c19fd53", LOG_INFO) \
    X(CONNECT, "connect", "ba51e8d14ded47ea911f9a378315405f", LOG_INFO) \
    X(SNAPSHOT, "snapshot", "1af942614dec48cfa624c8696fd67767", LOG_INFO) \
    X(ROLLBACK, "rollback", "6eb8515b53e94b38867f126ce58203bd", LOG_NOTICE) \
    X(FORK, "fork", "7608084336004998b09e1d653e5f34fb", LOG_INFO) \
    X(DIFF, "diff", "be19c838fc0b4f8d9d05d18f75de7484", LOG_INFO) \
    X(REFUSAL, "refusal", "7c1f0e5ab6d24c0f9a3e58b1d47c62e9", LOG_WARNING) \
    X(BLOCK, "block", "e48a93d0c57b4e16b2f6a90d3c81f754", LOG_NOTICE) \
    X(UNBLOCK, "unblock", "21b6d7f94e0a48c3a5d1c6087fe93b42", LOG_NOTICE) \
    X(VOLUME, "volume", "50252df8b08446618145500565e8f35d", LOG_NOTICE)

typedef enum AuditEvent {
#define X(event, name, id, priority) AUDIT_##event,
    AUDIT_EVENTS(X)
#undef X
    AUDIT_EVENT_COUNT,
} AuditEvent;

typedef struct AuditEventInfo {
    const char *name, *message_id;
    int priority;
} AuditEventInfo;

extern const AuditEventInfo audit_events[AUDIT_EVENT_COUNT];
