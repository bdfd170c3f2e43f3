#include "daemon/volume-store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "base/strv.h"

/* Where a volume is before it exists, and after. tmpfiles clears it at boot. */
#define LIMBO VOLUMES_DIR "/.limbo"

bool volume_store_has(uid_t owner, const char *name) {
    return access(volume_path(owner, name, "").text, F_OK) == 0;
}

bool volume_store_is_guests(uid_t owner, const char *name) {
    return access(volume_path(owner, name, VOLUME_GUEST_DISK).text, F_OK) == 0;
}

static bool describe(const char *entry, StoredVolume *ret) {
    struct stat disk = {0}, key = {0};
    char *dot;

    uid_t owner = (uid_t) strtoul(entry, &dot, 10);
    if (dot == entry || *dot != '.' || name_check("volume name", dot + 1, &(Error){0}) < 0)
        return false;

    /* One that has lost a file is still listed, so that it can be removed. */
    bool is_guests = volume_store_is_guests(owner, dot + 1);
    (void) stat(volume_path(owner, dot + 1, is_guests ? VOLUME_GUEST_DISK : VOLUME_DISK).text, &disk);
    (void) stat(volume_path(owner, dot + 1, VOLUME_KEY).text, &key);
    *ret = (StoredVolume){owner, "", (uint64_t) disk.st_size, (uint64_t) key.st_mtime * USEC_PER_SEC, is_guests};
    snprintf(ret->name, sizeof(ret->name), "%s", dot + 1);
    return true;
}

int volume_store_list(StoredVolume **ret, Error *error) {
    AUTO(strv_freep) char **entries = NULL;
    int count = 0;

    int r = directory_list(VOLUMES_DIR, &entries);
    if (r < 0)
        return error_errno(error, r, "cannot read " VOLUMES_DIR);

    StoredVolume *volumes = calloc(strv_length(entries) + 1, sizeof(StoredVolume));
    if (!volumes)
        return error_oom(error);
    STRV_FOREACH (entry, entries)
        count += describe(*entry, &volumes[count]);
    *ret = volumes;
    return count;
}

/* The key first: without it, what remains on the disk is noise. */
static int clear_limbo(void) {
    static const char *const paths[] = {LIMBO "/" VOLUME_KEY, LIMBO "/" VOLUME_DISK, LIMBO "/" VOLUME_GUEST_DISK,
                                        LIMBO "/" VOLUME_BLANK, LIMBO};

    for (size_t i = 0; i < ELEMENTSOF(paths); i++)
        if (remove(paths[i]) < 0 && errno != ENOENT)
            return -errno;
    return 0;
}

static int build(const StoredVolume *volume, const Buffer *key) {
    int r = clear_limbo();
    if (r < 0)
        return r;

    const char *path = volume->is_guests ? LIMBO "/" VOLUME_GUEST_DISK : LIMBO "/" VOLUME_DISK;
    AUTO_CLOSE int disk = mkdir(LIMBO, 0700) < 0 ? -1 : open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (disk < 0 || fallocate(disk, 0, 0, (off_t) volume->size) < 0 || fsync(disk) < 0)
        return -errno;
    if ((r = file_create(AT_FDCWD, LIMBO "/" VOLUME_BLANK, 0600, "", 0)) < 0 ||
        (r = file_create(AT_FDCWD, LIMBO "/" VOLUME_KEY, 0600, buffer_data(key), key->size)) < 0 ||
        (r = file_sync(LIMBO "/" VOLUME_KEY)) < 0 || (r = file_sync(LIMBO)) < 0)
        return r;
    if (renameat2(AT_FDCWD, LIMBO, AT_FDCWD, volume_path(volume->owner, volume->name, "").text, RENAME_NOREPLACE) < 0)
        return -errno;
    return file_sync(VOLUMES_DIR);
}

int volume_store_add(const StoredVolume *volume, const Buffer *key, Error *error) {
    int r = build(volume, key);
    if (r >= 0)
        return 0;

    (void) clear_limbo();
    return error_errno(error, r, "cannot reserve %s in " VOLUMES_DIR,
                       quantity_format(QUANTITY_SIZE, volume->size).text);
}

int volume_store_remove(uid_t owner, const char *name, Error *error) {
    int r = clear_limbo();

    if (r >= 0)
        r = rename(volume_path(owner, name, "").text, LIMBO) < 0 ? -errno : file_sync(VOLUMES_DIR);
    if (r >= 0)
        r = clear_limbo();
    return r < 0 ? error_errno(error, r, "cannot remove the volume from " VOLUMES_DIR) : 0;
}
