#pragma once

/* A volume on the host's disk, format 1: a directory, named OWNER-UID.NAME, that holds
 *
 *   disk      LUKS2, and in it ext4 with a journal. The task's files are in /data, owned by VOLUME_UID.
 *   guest     the same in its place, if the volume is of the microVM tier. A guest can write any bytes there, so
 *             the host's kernel must never mount it.
 *   key.cred  the passphrase, as a systemd encrypted credential named "volume.OWNER-UID.NAME"
 *   blank     while `disk` is only reserved room. The first task that attaches it makes LUKS2 and ext4, so that cordond
 *             needs no access to devices. A disk is formatted only while this file exists. */

#include "unit/layout.h"

#define VOLUMES_DIR CORDON_STATE_DIR "/volumes/v1"
#define VOLUME_DISK "disk"
#define VOLUME_GUEST_DISK "guest"
#define VOLUME_KEY "key.cred"
#define VOLUME_BLANK "blank"
#define VOLUME_DATA "data"
#define VOLUME_UID 1000

/* A file of the volume, or with "" its directory. */
static inline Name volume_path(uid_t owner, const char *name, const char *file) {
    return name_format(VOLUMES_DIR "/%u.%s/%s", owner, name, file);
}

static inline Name volume_credential(uid_t owner, const char *name) {
    return name_format("volume.%u.%s", owner, name);
}
