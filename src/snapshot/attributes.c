#include "snapshot/attributes.h"

#include <errno.h>
#include <linux/limits.h>
#include <sys/xattr.h>

#include "base/macro.h"

static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];

/* Most files have none, and the kernel clears as much memory as it is offered. */
static ssize_t list(int fd) {
    ssize_t size = flistxattr(fd, NULL, 0);

    if (size > 0)
        size = flistxattr(fd, names, sizeof(names));
    return size >= 0 ? size : errno == EOPNOTSUPP ? 0 : -errno;
}

bool attributes_exist(int fd) {
    ssize_t size = list(fd);

    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1)
        if (startswith(name, "user."))
            return true;
    return size < 0;
}

int attributes_read(int fd, struct archive_entry *entry) {
    ssize_t size = list(fd);

    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1) {
        if (!startswith(name, "user."))
            continue;

        ssize_t length = fgetxattr(fd, name, value, sizeof(value));
        if (length < 0)
            return -errno;
        archive_entry_xattr_add_entry(entry, name, value, (size_t) length);
    }
    return (int) MIN(size, 0);
}

int attributes_write(int fd, struct archive_entry *entry) {
    const char *name;
    const void *data;
    size_t size;

    archive_entry_xattr_reset(entry);
    while (archive_entry_xattr_next(entry, &name, &data, &size) == ARCHIVE_OK)
        if (startswith(name, "user.") && fsetxattr(fd, name, data, size, 0) < 0)
            return -errno;
    return 0;
}

void attributes_clear(int fd) {
    ssize_t size = list(fd);

    for (const char *name = names; size > 0 && name < names + size; name += strlen(name) + 1)
        (void) fremovexattr(fd, name);
}
