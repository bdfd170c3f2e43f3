#pragma once

/* The host's configuration: cordon.conf and its drop-ins, as cordon.conf(5) describes them. A new key is a row here.
 * Nothing is cached: whoever needs a setting reads the files, so a change needs no reload. */

#include <sys/types.h>

#include "base/quantity.h"

typedef enum SettingScope {
    SCOPE_HOST,  /* in [Host] */
    SCOPE_OWNER, /* in [Owner], [Group NAME] and [User NAME]; among an owner's groups the largest value counts */
} SettingScope;

/* X(setting, scope, key, quantity, default, minimum, maximum) */
#define SETTINGS(X) \
    X(HOST_RUNNING, HOST, "RunningMax", COUNT, UNLIMITED, 0, UNLIMITED) \
    X(HOST_MEMORY_COMMIT, HOST, "MemoryCommitMax", SIZE, UNLIMITED, 0, UNLIMITED) \
    X(HOST_SCRATCH, HOST, "ScratchMax", SIZE, UNLIMITED, 0, UNLIMITED) \
    X(DYNAMIC_USERS, HOST, "DynamicUsersMax", COUNT, 3800, 2, 4336) \
    X(DISK_RESERVE, HOST, "DiskReserve", SIZE, 256 * MIB, 0, 1024 * TIB) \
    X(SCRATCH_OVERCOMMIT, HOST, "ScratchOvercommit", BOOLEAN, 0, 0, 1) \
    X(IMAGE_STORE, HOST, "ImageStoreMax", SIZE, 100 * GIB, 0, UNLIMITED) \
    X(WAIT, HOST, "CapacityWaitMaxSec", TIME, USEC_PER_HOUR, 0, UNLIMITED) \
    X(POOLED, HOST, "WarmPoolMax", COUNT, 64, 0, 1024) \
    X(POOL_IDLE, HOST, "WarmPoolIdleSec", TIME, 15 * USEC_PER_MINUTE, USEC_PER_SEC, USEC_PER_DAY) \
    X(RUNNING, OWNER, "RunningMax", COUNT, 1000, 0, UNLIMITED) \
    X(WAITING, OWNER, "WaitingMax", COUNT, 128, 0, 512) \
    X(MEMORY, OWNER, "MemoryMax", SIZE, UNLIMITED, 32 * MIB, UNLIMITED) \
    X(MEMORY_COMMIT, OWNER, "MemoryCommitMax", SIZE, UNLIMITED, 0, UNLIMITED) \
    X(CPU, OWNER, "CPUQuota", PERCENT, UNLIMITED, 1, UNLIMITED) \
    X(PROCESSES, OWNER, "TasksMax", COUNT, 8192, 16, UNLIMITED) \
    X(VOLUME_SPACE, OWNER, "VolumeSpaceMax", SIZE, 50 * GIB, 0, UNLIMITED) \
    X(SCRATCH, OWNER, "ScratchMax", SIZE, UNLIMITED, 0, UNLIMITED) \
    X(CALL_RATE, OWNER, "CallRateMax", COUNT, 1000, 1, UNLIMITED) \
    X(PENDING_CALLS, OWNER, "PendingCallsMax", COUNT, 4096, 1, UNLIMITED) \
    X(CALL_BYTES, OWNER, "CallBytesMax", SIZE, 256 * MIB, MIB, UNLIMITED)

typedef enum Setting {
#define X(setting, scope, key, quantity, fallback, minimum, maximum) SETTING_##setting,
    SETTINGS(X)
#undef X
    SETTING_COUNT,
} Setting;

typedef struct SettingInfo {
    SettingScope scope;
    const char *key;
    Quantity quantity;
    uint64_t fallback, minimum, maximum;
} SettingInfo;

extern const SettingInfo setting_info[SETTING_COUNT];

typedef struct Settings {
    uint64_t of[SETTING_COUNT];
} Settings;

/* Whom [User] and [Group] sections are matched against. */
typedef struct SettingsOwner {
    uid_t uid;
    const char *name;
    char *const *groups; /* their names */
} SettingsOwner;

/* What is in force for an owner, or with NULL for one whom no section names. The Error is ERROR_BAD_CONFIGURATION. */
int settings_load(const SettingsOwner *owner, Settings *ret, Error *error);
/* The same, from other directories (the strongest first, ending in NULL), or from one file's text. */
int settings_load_from(const char *const *directories, const SettingsOwner *owner, Settings *ret, Error *error);
int settings_parse(const char *file, const char *text, size_t size, const SettingsOwner *owner, Settings *ret,
                   Error *error);
