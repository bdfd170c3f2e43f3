#pragma once

/* The vocabulary of the messages between cordon's programs.
 *
 * Keepers outlive an upgrade of cordond, so types and fields keep their numbers for good: append only. A reader skips
 * fields that it does not know. */

#include "base/macro.h"

#define WIRE_VERSION 1

typedef enum MessageType {
    /* Answers, which carry the ID of their request. */
    MESSAGE_REPLY = 1,
    MESSAGE_ERROR,

    /* All that there is to know about a task, from cordond to everyone else. */
    MESSAGE_SPEC,
    MESSAGE_READY,

    /* From cordond to the keeper: a claim, and one for each method of io.cordon1.Task. */
    MESSAGE_CLAIM,
    MESSAGE_STOP,
    MESSAGE_FREEZE,
    MESSAGE_THAW,
    MESSAGE_ANNOTATE,
    MESSAGE_EXEC,
    MESSAGE_SPAWN,
    MESSAGE_ATTACH,
    MESSAGE_READ_OUTPUT,
    MESSAGE_WRITE_INPUT,
    MESSAGE_SIGNAL,
    MESSAGE_RESIZE,
    MESSAGE_WAIT,
    MESSAGE_READ_FILE,
    MESSAGE_WRITE_FILE,
    MESSAGE_LIST_DIRECTORY,
    MESSAGE_STAT,
    MESSAGE_REMOVE,
    MESSAGE_IMPORT,
    MESSAGE_EXPORT,

    /* From the keeper to cordond, unasked. */
    MESSAGE_STATE,

    /* Between keeper and init, where the ID is a job's handle. SIGNAL and RESIZE are passed on, too. */
    MESSAGE_START,
    MESSAGE_DATA,
    MESSAGE_CREDIT,
    MESSAGE_CLOSE,
    MESSAGE_EXITED,

    /* From cordon-setup to the gate, with the descriptors of its Listeners. */
    MESSAGE_LISTENERS,
    /* From the gate to the keeper: a refusal, unasked; and a request for a socket of a FAMILY in the task's network.
     * Its last message is a CLOSE. */
    MESSAGE_DENIED,
    MESSAGE_SOCKET,
    /* From the keeper to the gate. SYNC is answered after every refusal so far. EXPOSE comes from cordond. */
    MESSAGE_SYNC,
    MESSAGE_EXPOSE,

    /* Between cordond and the gate, on the gate's control socket. GRANT gives a SECRET's value as DATA, or without
     * DATA takes it away. The others have the gate's number for an approval as their ID. */
    MESSAGE_GRANT,
    MESSAGE_ASK,
    MESSAGE_WITHDRAW,
    MESSAGE_DECISION,

    /* Of an import: see convert/channel.h. An IMAGE is also what the store keeps under an image's name. */
    MESSAGE_IMAGE,
    MESSAGE_IMAGE_ENTRY,
    MESSAGE_IMAGE_FILE,
    MESSAGE_IMAGE_LAYER,
    MESSAGE_IMAGE_PROGRESS,

    /* From cordond to the keeper. */
    MESSAGE_LIST_COMMANDS,

    /* From cordond to cordon-reader. */
    MESSAGE_OPEN_AUDIT,
    MESSAGE_READ_AUDIT,
    MESSAGE_READ_METRICS,

    /* From cordond to the keeper, for the methods of snapshots. For a fork, the parent answers SHARE with a pipe that
     * carries its files, and the new task gets that pipe with ADOPT. */
    MESSAGE_SNAPSHOT,
    MESSAGE_ROLLBACK,
    MESSAGE_LIST_SNAPSHOTS,
    MESSAGE_REMOVE_SNAPSHOT,
    MESSAGE_DIFF,
    MESSAGE_READ_DIFF,
    MESSAGE_SHARE,
    MESSAGE_ADOPT,

    /* From cordon-setup to cordon-watch, which answers with a task's ring and its tally; and then to the gate, with the
     * tally if there is one. */
    MESSAGE_WATCH,
    /* From the gate of a strict task to the keeper: it must stop, for the reason in MESSAGE. */
    MESSAGE_OVERRUN,

    /* From the keeper to a microVM's cordon-guest: see machine/call.h. */
    MESSAGE_GUEST,

    /* From the keeper to the init in gVisor's sandbox: see wire/sandbox.h. KILL has PIDs as its DATA, and the answer to
     * SIZES has ProcessSizes. */
    MESSAGE_KILL,
    MESSAGE_SIZES,

    /* From the keeper to init, with the pipe of a STREAM's reader; and back, with CLOSE if it was not taken. */
    MESSAGE_OUTLET,
} MessageType;

/* A job's streams are flow-controlled: at most this much of each is sent and not yet credited. */
#define STREAM_WINDOW (256 * KIB)
#define STREAM_CHUNK (64 * KIB)

/* The limits of the API, which io.cordon1(5) states. */
#define JOBS_RUNNING_MAX 256
#define JOBS_FINISHED_MAX 256
#define ARGUMENT_SIZE_MAX (128 * KIB - 1)
#define ARGV_SIZE_MAX (1 * MIB)
#define ARGV_COUNT_MAX 16384
#define OUTPUT_MAX (4 * MIB)
#define READ_MAX (8 * MIB)
#define DATA_MAX (28 * MIB)
#define ENTRIES_MAX 10000

typedef enum FieldType {
    FIELD_TYPE_BYTES,
    FIELD_TYPE_TEXT,  /* no NUL */
    FIELD_TYPE_TEXTS, /* a text that may repeat */
    FIELD_TYPE_NUMBER,
    FIELD_TYPE_STATUS, /* a number that is an "i" on the bus */
    FIELD_TYPE_FLAG,
} FieldType;

/* X(field, type, key): a field that has a key appears under it in a method's "details". */
#define FIELDS(X) \
    X(ERROR_KIND, NUMBER, NULL) \
    X(MESSAGE, TEXT, "message") \
    /* Who a task is. */ \
    X(TASK, TEXT, "task") \
    X(NAME, TEXT, "name") \
    X(OWNER, TEXT, NULL) \
    X(OWNER_UID, NUMBER, NULL) \
    X(AGENT, TEXT, NULL) \
    X(PROFILE, TEXT, NULL) \
    X(LABEL, TEXTS, NULL) \
    X(ISOLATION, TEXT, NULL) \
    X(IMAGE, TEXT, NULL) \
    X(BOUND_TO, TEXT, NULL) \
    X(ONE_SHOT, FLAG, NULL) \
    /* How it is built. */ \
    X(LIMITS, BYTES, NULL) \
    X(ENVIRONMENT, TEXTS, NULL) \
    X(LOG_OUTPUT, FLAG, NULL) \
    X(FIRST_CPU, NUMBER, NULL) \
    X(CPU_COUNT, NUMBER, NULL) \
    X(DESCRIPTORS_MAX, NUMBER, NULL) \
    X(TASK_FILTER, BYTES, NULL) \
    X(COMMAND_FILTER, BYTES, NULL) \
    X(KEEPER_FILTER, BYTES, NULL) \
    X(UID, NUMBER, NULL) \
    X(TASK_RESULT, TEXT, "task_result") \
    /* Requests. */ \
    X(CALLER, TEXT, NULL) \
    X(HANDLE, NUMBER, "handle") \
    X(OPERATION, NUMBER, NULL) \
    X(ARGUMENT, TEXTS, NULL) \
    X(DIRECTORY, TEXT, NULL) \
    X(TIMEOUT, NUMBER, NULL) \
    X(DATA, BYTES, NULL) \
    X(DATA_BASE64, FLAG, NULL) \
    X(BASE64, FLAG, NULL) \
    X(LENGTH, NUMBER, NULL) \
    X(LOSSLESS, FLAG, NULL) \
    X(TERMINAL, FLAG, NULL) \
    X(ROWS, NUMBER, NULL) \
    X(COLUMNS, NUMBER, NULL) \
    X(CLOSE, FLAG, NULL) \
    X(PATH, TEXT, NULL) \
    X(OFFSET, NUMBER, NULL) \
    X(APPEND, FLAG, NULL) \
    X(RECURSIVE, FLAG, NULL) \
    X(FOLLOW, FLAG, NULL) \
    X(EXCLUDE, TEXTS, NULL) \
    X(STREAM, NUMBER, NULL) \
    X(NOTE, TEXTS, NULL) \
    /* Answers. */ \
    X(STDOUT, TEXT, NULL) \
    X(STDERR, TEXT, NULL) \
    X(RUNNING, FLAG, "running") \
    X(STATUS, STATUS, "status") \
    X(RESULT, TEXT, "result") \
    X(SIGNAL, STATUS, "signal") \
    X(LIMIT, TEXT, "limit") \
    X(LIMIT_VALUE, NUMBER, "limit_value") \
    X(TRUNCATED, FLAG, "truncated") \
    X(REPLACED, FLAG, "replaced") \
    X(DROPPED, NUMBER, "dropped_bytes") \
    X(BYTES, NUMBER, "bytes") \
    X(WALL_USEC, NUMBER, "wall_usec") \
    X(CPU_USEC, NUMBER, "cpu_usec") \
    X(MEMORY_PEAK, NUMBER, "memory_peak") \
    X(ENTRY, BYTES, NULL) \
    X(TYPE, TEXT, "type") \
    X(SIZE, NUMBER, "size") \
    X(MODE, NUMBER, "mode") \
    X(MODIFIED, NUMBER, "modified_usec") \
    X(TARGET, TEXT, "target") \
    /* The network. */ \
    X(GATE_FILTER, BYTES, NULL) \
    X(ALLOW, TEXTS, NULL) \
    X(DENY, TEXTS, NULL) \
    X(OPTION_ALLOW, TEXTS, NULL) \
    X(OPTION_DENY, TEXTS, NULL) \
    X(EXPECT_DENIED, TEXTS, NULL) \
    X(ALLOW_PRIVATE, TEXTS, NULL) \
    X(RESTRICT_ADDRESSES, TEXTS, NULL) \
    X(UPSTREAM_PROXY, TEXT, NULL) \
    X(ON_DENIED, NUMBER, NULL) \
    X(HOST, TEXT, NULL) \
    X(PORT, NUMBER, NULL) \
    X(RULE, TEXT, NULL) \
    X(ALARM, FLAG, NULL) \
    X(OMITTED, NUMBER, "blocked_omitted") \
    X(BLOCKED, TEXTS, "blocked") \
    X(HOST_PORT, NUMBER, NULL) \
    X(ADDRESS, TEXT, NULL) \
    X(FAMILY, NUMBER, NULL) \
    /* Secrets and approvals. */ \
    X(CERTIFICATE, TEXT, NULL) \
    X(SECRET, TEXT, NULL) \
    X(METHOD, TEXT, NULL) \
    X(URL, TEXT, NULL) \
    X(HEADERS, TEXT, NULL) \
    X(PREVIEW, TEXT, NULL) \
    X(DIGEST, TEXT, NULL) \
    X(APPROVED, FLAG, NULL) \
    X(LASTING, FLAG, NULL) \
    X(ASK, TEXTS, NULL) \
    X(OPTION_ASK, TEXTS, NULL) \
    X(LOG_QUERY_STRINGS, FLAG, NULL) \
    X(PYPI_PACKAGE, TEXTS, NULL) \
    X(PYPI_PLACE, TEXTS, NULL) \
    X(NPM_PACKAGE, TEXTS, NULL) \
    X(NPM_PLACE, TEXTS, NULL) \
    /* GRANT, a secret's name, starts a grant, and the fields below belong to the latest. */ \
    X(GRANT, TEXTS, NULL) \
    X(GRANT_VARIABLE, TEXTS, NULL) \
    X(GRANT_USERNAME, TEXTS, NULL) \
    X(GRANT_PLACEHOLDER, TEXTS, NULL) \
    X(GRANT_CREDENTIAL, TEXTS, NULL) \
    X(GRANT_HOST, TEXTS, NULL) \
    X(GRANT_HEADER, TEXTS, NULL) \
    X(GRANT_MINT, TEXTS, NULL) \
    X(GRANT_REVOKE, TEXTS, NULL) \
    X(GRANT_PLAINTEXT, FLAG, NULL) \
    X(GRANT_IS_CALLERS, FLAG, NULL) \
    X(GRANT_LIFETIME, NUMBER, NULL) \
    /* Images. LAYER is a layer's SHA-256, the lowest first; with ON_HOST they lie over the host's /usr. */ \
    X(LAYER, TEXTS, NULL) \
    X(ON_HOST, FLAG, NULL) \
    X(IMAGE_DIGEST, TEXT, NULL) \
    X(IMAGE_ENVIRONMENT, TEXTS, NULL) \
    X(IMAGE_DIRECTORY, TEXT, NULL) \
    X(SOURCE, TEXT, NULL) \
    X(SOURCE_DIGEST, TEXT, NULL) \
    X(SOURCE_TAG, TEXT, NULL) \
    X(AS_LAYER, FLAG, NULL) \
    X(WRITABLE_ROOT, FLAG, NULL) \
    X(AS_ROOT, FLAG, NULL) \
    /* Attachments. */ \
    X(VOLUME, TEXTS, NULL) \
    X(READ_ONLY_PATH, TEXTS, NULL) \
    /* Quotas, and calls that are repeated. */ \
    X(OWNER_GROUP, TEXTS, NULL) \
    X(CAPACITY_WAIT, NUMBER, NULL) \
    X(REQUEST, TEXT, "request_id") \
    X(COMMAND, TEXT, "command") \
    /* For the trail. ORDERED is when the task was asked for, on the monotonic clock. */ \
    X(ORDERED, NUMBER, NULL) \
    X(GATE_PID, NUMBER, NULL) \
    X(RECORD, FLAG, NULL) \
    X(RECORD_SIZE, NUMBER, NULL) \
    X(RECORD_COMMAND_SIZE, NUMBER, NULL) \
    /* Snapshots and forks. An ARCHIVE is "SIZE PATH": its size, and the directory that it stands for. */ \
    X(SNAPSHOT, TEXT, NULL) \
    X(CREATED, NUMBER, "created_usec") \
    X(ROOM, NUMBER, NULL) \
    X(BASELINE, FLAG, NULL) \
    X(LIST, FLAG, NULL) \
    X(ARCHIVE, TEXTS, NULL) \
    X(SCRATCH_DEVICE, NUMBER, NULL) \
    X(PARENT_TASK, TEXT, NULL) \
    X(ORDER, BYTES, NULL) \
    /* Users. */ \
    X(OTHER_APPROVER, FLAG, NULL) \
    X(PAST_CEILING, FLAG, NULL) \
    X(ALL_USERS, FLAG, NULL) \
    /* An AuditLevel, and the ID of the cgroup to watch. */ \
    X(AUDIT, NUMBER, NULL) \
    X(CGROUP, NUMBER, NULL) \
    /* Isolation tiers. */ \
    X(RUNTIME_FILTER, BYTES, NULL) \
    /* Pools. STANDBY is how long a task may wait in one, and WARM says that it has. */ \
    X(POOL_SIZE, NUMBER, NULL) \
    X(PROFILE_LIMITS, BYTES, NULL) \
    X(STANDBY, NUMBER, NULL) \
    X(WARM, FLAG, NULL) \
    X(BATCH_JOB, NUMBER, NULL) \
    X(BATCH_CGROUP, TEXT, NULL) \
    /* For the init in gVisor's sandbox. */ \
    X(PROCESSES_MAX, NUMBER, NULL) \
    /* Once this command is done, the creator of its task may simply leave. */ \
    X(LAST, FLAG, "last")

typedef enum Field {
#define X(field, type, key) FIELD_##field,
    FIELDS(X)
#undef X
    FIELD_COUNT,
} Field;

FieldType field_type(Field field);
const char *field_key(Field field);
