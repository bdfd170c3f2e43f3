#include "setup/scratch.h"

#include <fcntl.h>
#include <libcryptsetup.h>
#include <libdevmapper.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "setup/ext4.h"
#include "unit/layout.h"
#include "unit/mapping.h"

/* Two AES-256 keys, as XTS needs. */
#define KEY_SIZE 64
/* What a new volume must leave free for the host. */
#define HOST_RESERVE (256 * MIB)
#define LOOP_ATTEMPTS 256

typedef struct DevicePath {
    char text[32];
} DevicePath;

static int reserve_file(uint64_t size, Error *error) {
    struct statvfs disk;

    /* One at a time, or tasks that start together would all count the same free room. */
    AUTO_CLOSE int directory = open(CORDON_SCRATCH_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = directory < 0 ? -1 : openat(directory, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || flock(directory, LOCK_EX) < 0 || fstatvfs(fd, &disk) < 0)
        return error_errno(error, errno, "cannot make a file in " CORDON_SCRATCH_DIR);

    /* Ask first: a fallocate() that fails has filled the disk on its way. */
    uint64_t available = (uint64_t) disk.f_bavail * disk.f_frsize;
    if (available < size + HOST_RESERVE)
        return error_set(error, ERROR_FAILED,
                         "ScratchSize=%s does not fit in " CORDON_SCRATCH_DIR ", which has %s to spare",
                         quantity_format(QUANTITY_SIZE, size).text,
                         quantity_format_rounded(QUANTITY_SIZE, available - MIN(available, HOST_RESERVE)).text);
    if (fallocate(fd, 0, 0, (off_t) size) < 0)
        return error_errno(error, errno, "cannot reserve ScratchSize=%s in " CORDON_SCRATCH_DIR,
                           quantity_format(QUANTITY_SIZE, size).text);
    return TAKE_FD(fd);
}

/* libcryptsetup would attach a buffered one, which caches everything twice. */
static int attach_loop(int file, DevicePath *ret_path, Error *error) {
    struct loop_config config = {
        .fd = (uint32_t) file,
        .block_size = EXT4_BLOCK_SIZE,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
    };

    AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return error_errno(error, errno, "cannot open /dev/loop-control");

    /* Someone else may take a free device first. */
    for (int attempt = 0; attempt < LOOP_ATTEMPTS; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        snprintf(ret_path->text, sizeof(ret_path->text), "/dev/loop%d", number);

        AUTO_CLOSE int loop = open(ret_path->text, O_RDWR | O_CLOEXEC);
        if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) >= 0)
            return TAKE_FD(loop);
        if (errno != EBUSY && errno != ENXIO && errno != ENOENT)
            break;
        usleep((useconds_t) attempt * 100);
    }
    return error_errno(error, errno, "cannot attach a loop device");
}

/* Without udev, libdevmapper makes a node in /dev/mapper, which a deferred removal would leave behind. Give it a
 * directory that only this mount namespace has. */
static int bypass_udev(Error *error) {
    struct stat control;

    if (stat("/dev/mapper/control", &control) < 0)
        return error_errno(error, errno, "cannot find device-mapper at /dev/mapper/control");
    if (mount("tmpfs", "/dev/mapper", "tmpfs", MS_NOSUID | MS_NOEXEC, "mode=700") < 0 ||
        mknod("/dev/mapper/control", S_IFCHR | 0600, control.st_rdev) < 0)
        return error_errno(error, errno, "cannot cover /dev/mapper");
    dm_udev_set_sync_support(0);
    return 0;
}

static void remember_first_complaint(int level, const char *message, void *userdata) {
    Error *complaint = userdata;

    if (level == CRYPT_LOG_ERROR && !complaint->message[0])
        error_format(complaint, ERROR_FAILED, " (%.*s)", (int) strcspn(message, "\n"), message);
}

static int encrypt_device(const char *loop, const char *name, Error *error) {
    struct crypt_params_plain parameters = {.sector_size = EXT4_BLOCK_SIZE};
    struct crypt_device *device = NULL;
    Error complaint = {0};

    /* Locked in memory, and wiped when it is freed. */
    char *key = crypt_safe_alloc(KEY_SIZE);
    if (!key)
        return error_oom(error);

    crypt_set_log_callback(NULL, remember_first_complaint, &complaint);
    int r = getrandom(key, KEY_SIZE, 0) == KEY_SIZE ? 0 : -EIO;
    if (r >= 0)
        r = crypt_init(&device, loop);
    if (r >= 0)
        r = crypt_format(device, CRYPT_PLAIN, "aes", "xts-plain64", NULL, NULL, KEY_SIZE, &parameters);
    if (r >= 0)
        r = crypt_activate_by_volume_key(device, name, key, KEY_SIZE, CRYPT_ACTIVATE_PRIVATE);
    crypt_safe_free(key);
    crypt_free(device);
    crypt_set_log_callback(NULL, NULL, NULL);
    return r < 0 ? error_errno(error, r, "cannot set up dm-crypt%s", complaint.message) : 0;
}

int scratch_mount(const char *id, uint64_t size, const char *target, dev_t *ret_device, Error *error) {
    Name name = layout_mapping(id);
    DevicePath path;
    dev_t device;

    size -= size % EXT4_BLOCK_SIZE;
    AUTO_CLOSE int file = reserve_file(size, error);
    if (file < 0)
        return file;
    AUTO_CLOSE int loop = attach_loop(file, &path, error);
    if (loop < 0)
        return loop;

    int r = bypass_udev(error);
    if (r >= 0)
        r = encrypt_device(path.text, name.text, error);
    if (r < 0)
        return r;

    /* Removal can be deferred only while the device is open. Until it is, cordon-sweep answers for the mapping. */
    r = mapping_device(name.text, &device);
    if (r < 0)
        return error_errno(error, r, "cannot find the mapping %s", name.text);
    snprintf(path.text, sizeof(path.text), "/dev/dm-%u", minor(device));
    AUTO_CLOSE int held = open(path.text, O_RDONLY | O_CLOEXEC);
    if (held < 0)
        return error_errno(error, errno, "cannot open %s", path.text);
    r = mapping_remove(name.text, true);
    if (r < 0)
        return error_errno(error, r, "cannot mark %s for removal", name.text);

    r = ext4_format(path.text, size, error);
    if (r < 0)
        return r;
    /* Nothing here outlives a power cut, so a task's fsync() need not flush the host's disk. */
    if (mount(path.text, target, "ext4", MS_NOSUID | MS_NODEV, "noinit_itable,nobarrier,errors=remount-ro") < 0)
        return error_errno(error, errno, "cannot mount scratch");

    *ret_device = device;
    return 0;
}
