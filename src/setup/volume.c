#include "setup/volume.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "setup/cipher.h"
#include "setup/ext4.h"
#include "unit/volume.h"

/* cordond has refused a volume that a live task holds. This is for one that has ended, and is writing out its data. */
#define LOCK_PATIENCE_USEC (45 * USEC_PER_SEC)

typedef struct Volume {
    const char *task, *disk;
    const char *target; /* NULL for a microVM's, which the host never mounts */
    int directory;
    char key_file[2 * sizeof(Name)];
    Device mapping;
} Volume;

static void volume_done(Volume *volume) {
    fd_close(volume->directory);
    device_done(&volume->mapping);
}

static int lock(int file, int operation, Error *error) {
    uint64_t deadline = now_usec(CLOCK_MONOTONIC) + LOCK_PATIENCE_USEC;

    while (flock(file, operation | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK)
            return error_errno(error, errno, "cannot lock it");
        if (now_usec(CLOCK_MONOTONIC) > deadline)
            return error_set(error, ERROR_FAILED, "something else is still using it");
        (void) poll(NULL, 0, 20);
    }
    return 0;
}

static bool is_blank(const Volume *volume) {
    return faccessat(volume->directory, VOLUME_BLANK, F_OK, 0) == 0;
}

/* The mark goes, for good, after the file system is on the disk and before any task can write to it. */
static int format(const Volume *volume, const Device *mapping, Error *error) {
    off_t size = lseek(mapping->fd, 0, SEEK_END);
    if (size < 0)
        return error_errno(error, errno, "cannot measure %s", mapping->path);

    int r = ext4_format_lasting(mapping->path, (uint64_t) size, VOLUME_DATA, VOLUME_UID, error);
    if (r >= 0 && (fsync(mapping->fd) < 0 || unlinkat(volume->directory, VOLUME_BLANK, 0) < 0))
        r = error_errno(error, errno, "cannot finish its file system");
    return r;
}

static int mount_file(Volume *volume, int file, bool read_only, Error *error) {
    static unsigned mappings;
    AUTO(device_done) Device loop = DEVICE_NONE, mapping = DEVICE_NONE;
    Name name = layout_volume_mapping(volume->task, mappings++);
    const char *key_file = volume->key_file;
    bool blank = is_blank(volume);
    int r;

    if (blank && read_only)
        return -EROFS;
    if ((r = loop_attach(file, &loop, error)) < 0 || (blank && (r = cipher_format_luks(&loop, key_file, error)) < 0) ||
        (r = cipher_open_luks(&loop, name.text, key_file, read_only, &mapping, error)) < 0 ||
        (blank && (r = format(volume, &mapping, error)) < 0))
        return r;
    /* Also when an earlier task removed the mark, and died before this. */
    if (fsync(volume->directory) < 0)
        return error_errno(error, errno, "cannot write to " VOLUMES_DIR);
    if (volume->target && mount(mapping.path, volume->target, "ext4",
                                MS_NOSUID | MS_NODEV | (read_only ? MS_RDONLY : 0), VOLUME_MOUNT_OPTIONS) < 0)
        return error_errno(error, errno, "cannot mount its file system");
    volume->mapping = mapping;
    mapping.fd = -1;
    return 0;
}

typedef enum Purpose {
    TO_READ,
    TO_WRITE,
    TO_MEND
} Purpose;

/* For a reader, -EROFS means that it is blank, or that its journal has to be replayed. Mounting it once mends both. */
static int open_volume(Volume *volume, Purpose purpose, Error *error) {
    bool read_only = purpose == TO_READ;

    AUTO_CLOSE int file = openat(volume->directory, volume->disk, (read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC);
    if (file < 0)
        return error_errno(error, errno, "cannot open its file");

    int r = lock(file, read_only ? LOCK_SH : LOCK_EX, error);
    if (r >= 0)
        r = mount_file(volume, file, read_only, error);
    if (purpose == TO_MEND)
        device_done(&volume->mapping);
    if (r >= 0 && purpose == TO_MEND && volume->target && umount(volume->target) < 0)
        return error_errno(error, errno, "cannot unmount it");
    /* The loop device would keep the lock for a moment longer. */
    if (r < 0 || purpose == TO_MEND)
        (void) flock(file, LOCK_UN);
    return r;
}

static int attach(Volume *volume, const Message *spec, const Attachment *attachment, Error *error) {
    uid_t owner = (uid_t) message_number(spec, FIELD_OWNER_UID, 0);
    const char *credentials = getenv("CREDENTIALS_DIRECTORY");

    if (!credentials)
        return error_set(error, ERROR_FAILED, "systemd has not passed its key");

    /* Readers take turns here, so that one of them can mend it. */
    volume->directory = open(volume_path(owner, attachment->source, "").text, O_RDONLY | O_CLOEXEC);
    if (volume->directory < 0 || flock(volume->directory, LOCK_EX) < 0)
        return error_errno(error, errno, "cannot open its directory");

    volume->task = message_text(spec, FIELD_TASK);
    snprintf(volume->key_file, sizeof(volume->key_file), "%s/%s", credentials,
             volume_credential(owner, attachment->source).text);

    int r = open_volume(volume, attachment->read_only ? TO_READ : TO_WRITE, error);
    if (r == -EROFS && attachment->read_only && (r = open_volume(volume, TO_MEND, error)) >= 0)
        r = open_volume(volume, TO_READ, error);
    return r;
}

int volume_mount(const Message *spec, const Attachment *attachment, const char *target, dev_t *ret_device,
                 Error *error) {
    AUTO(volume_done) Volume volume = {.disk = VOLUME_DISK, .target = target, .directory = -1, .mapping.fd = -1};

    int r = attach(&volume, spec, attachment, error);
    if (r >= 0)
        *ret_device = volume.mapping.number;
    return r;
}

int volume_open_for_guest(const Message *spec, const Attachment *attachment, Device *ret, Error *error) {
    AUTO(volume_done) Volume volume = {.disk = VOLUME_GUEST_DISK, .directory = -1, .mapping.fd = -1};

    int r = attach(&volume, spec, attachment, error);
    if (r >= 0) {
        *ret = volume.mapping;
        volume.mapping.fd = -1;
    }
    return r;
}
