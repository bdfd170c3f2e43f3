#include "setup/loop.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

#define LOOP_ATTEMPTS 256
#define LOOP_BLOCK_SIZE 4096

void device_done(Device *device) {
    device->fd = fd_close(device->fd);
}

int loop_attach(int file, Device *ret, Error *error) {
    struct loop_config config = {
        .fd = (uint32_t) file,
        .block_size = LOOP_BLOCK_SIZE,
        .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO,
    };
    struct stat status;

    AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return error_errno(error, errno, "cannot open /dev/loop-control");

    /* Someone else may take a free device first. */
    for (int attempt = 0; attempt < LOOP_ATTEMPTS; attempt++) {
        AUTO(device_done) Device loop = DEVICE_NONE;

        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            break;
        snprintf(loop.path, sizeof(loop.path), "/dev/loop%d", number);

        loop.fd = open(loop.path, O_RDWR | O_CLOEXEC);
        if (loop.fd >= 0 && fstat(loop.fd, &status) >= 0 && ioctl(loop.fd, LOOP_CONFIGURE, &config) >= 0) {
            loop.number = status.st_rdev;
            *ret = loop;
            loop.fd = -1;
            return 0;
        }
        if (errno != EBUSY && errno != ENXIO && errno != ENOENT)
            break;
        usleep((useconds_t) attempt * 100);
    }
    return error_errno(error, errno, "cannot attach a loop device");
}
