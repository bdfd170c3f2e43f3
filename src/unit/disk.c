#include "unit/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "config.h"
#include "policy/limit.h"
#include "policy/settings.h"

uint64_t disk_charge_of(const Message *spec) {
    return limits_from_message(spec).of[LIMIT_SCRATCH];
}

int disk_spare(const char *directory, uint64_t reserve, uint64_t *ret, Error *error) {
    struct statvfs disk;

    if (statvfs(directory, &disk) < 0)
        return error_errno(error, errno, "cannot tell the free room in %s", directory);

    uint64_t available = (uint64_t) disk.f_bavail * disk.f_frsize;
    *ret = available - MIN(available, reserve);
    return 0;
}

int disk_refuse(const char *directory, const char *what, uint64_t size, uint64_t spare, Error *error) {
    return error_set(error, ERROR_HOST_DISK_FULL, "%s%s does not fit in %s, which has %s to spare", what,
                     quantity_format(QUANTITY_SIZE, size).text, directory,
                     quantity_format_rounded(QUANTITY_SIZE, spare).text);
}

int disk_check_room(const char *directory, const char *what, uint64_t size, Error *error) {
    Settings settings;
    uint64_t spare = 0;
    int r;

    if ((r = settings_load(NULL, &settings, error)) < 0 ||
        (r = disk_spare(directory, settings.of[SETTING_DISK_RESERVE], &spare, error)) < 0)
        return r;
    return spare < size ? disk_refuse(directory, what, size, spare, error) : 0;
}

int disk_reserve(const char *what, uint64_t size, Error *error) {
    Settings settings;
    uint64_t spare = 0;
    int r;

    /* One at a time, or tasks that start together would all count the same free room. */
    AUTO_CLOSE int directory = open(CORDON_SCRATCH_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int fd = directory < 0 ? -1 : openat(directory, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || flock(directory, LOCK_EX) < 0)
        return error_errno(error, errno, "cannot make a file in " CORDON_SCRATCH_DIR);

    /* Ask first: a fallocate() that fails has filled the disk on its way. */
    if ((r = settings_load(NULL, &settings, error)) < 0 ||
        (r = disk_spare(CORDON_SCRATCH_DIR, settings.of[SETTING_DISK_RESERVE], &spare, error)) < 0)
        return r;
    bool sparse = settings.of[SETTING_SCRATCH_OVERCOMMIT];
    if (spare < (sparse ? 1 : size))
        return disk_refuse(CORDON_SCRATCH_DIR, what, size, spare, error);

    if ((sparse ? ftruncate(fd, (off_t) size) : fallocate(fd, 0, 0, (off_t) size)) >= 0)
        return TAKE_FD(fd);
    r = error_errno(error, errno, "cannot reserve %s%s in " CORDON_SCRATCH_DIR, what,
                    quantity_format(QUANTITY_SIZE, size).text);
    if (r == -ENOSPC || r == -EDQUOT)
        error->kind = ERROR_HOST_DISK_FULL;
    return r;
}

int disk_open(Error *error) {
    int fd = open(CORDON_SCRATCH_DIR, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);

    return fd < 0 ? error_errno(error, errno, "cannot make a file in " CORDON_SCRATCH_DIR) : fd;
}
