#include "setup/scratch.h"

#include <sys/mount.h>

#include "base/fd.h"
#include "setup/cipher.h"
#include "setup/ext4.h"
#include "unit/disk.h"
#include "unit/layout.h"

int scratch_open(const char *id, uint64_t size, Device *mapping, Error *error) {
    AUTO(device_done) Device loop = DEVICE_NONE;
    int r;

    size -= size % EXT4_BLOCK_SIZE;
    AUTO_CLOSE int file = disk_reserve("ScratchSize=", size, error);
    if (file < 0)
        return file;
    if ((r = loop_attach(file, &loop, error)) < 0 ||
        (r = cipher_open_throwaway(&loop, layout_mapping(id).text, mapping, error)) < 0)
        return r;
    return ext4_format(mapping->path, size, error);
}

int scratch_mount(const char *id, uint64_t size, const char *target, dev_t *ret_device, Error *error) {
    AUTO(device_done) Device mapping = DEVICE_NONE;

    int r = scratch_open(id, size, &mapping, error);
    if (r < 0)
        return r;
    if (mount(mapping.path, target, "ext4", MS_NOSUID | MS_NODEV, SCRATCH_MOUNT_OPTIONS) < 0)
        return error_errno(error, errno, "cannot mount scratch");

    *ret_device = mapping.number;
    return 0;
}
