#include "setup/scratch.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/quantity.h"
#include "setup/cipher.h"
#include "setup/ext4.h"
#include "unit/layout.h"

/* What a new volume must leave free for the host. */
#define HOST_RESERVE (256 * MIB)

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

int scratch_mount(const char *id, uint64_t size, const char *target, dev_t *ret_device, Error *error) {
    AUTO(device_done) Device loop = DEVICE_NONE, mapping = DEVICE_NONE;
    int r;

    size -= size % EXT4_BLOCK_SIZE;
    AUTO_CLOSE int file = reserve_file(size, error);
    if (file < 0)
        return file;
    if ((r = loop_attach(file, &loop, error)) < 0 ||
        (r = cipher_open_throwaway(&loop, layout_mapping(id).text, &mapping, error)) < 0 ||
        (r = ext4_format(mapping.path, size, error)) < 0)
        return r;
    /* Nothing here outlives a power cut, so a task's fsync() need not flush the host's disk. */
    if (mount(mapping.path, target, "ext4", MS_NOSUID | MS_NODEV, "noinit_itable,nobarrier,errors=remount-ro") < 0)
        return error_errno(error, errno, "cannot mount scratch");

    *ret_device = mapping.number;
    return 0;
}
