#include "unit/mapping.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "unit/layout.h"

#define LIST_SIZE (512 * KIB)
#define SECTOR_SIZE 512

/* Leaves what follows the header as it is. */
static void prepare(struct dm_ioctl *request, size_t size, const char *name, uint32_t flags) {
    *request = (struct dm_ioctl){
        .version = {DM_VERSION_MAJOR},
        .data_size = (uint32_t) size,
        .data_start = sizeof(*request),
        .flags = flags,
    };
    snprintf(request->name, sizeof(request->name), "%s", name);
}

static int submit(unsigned long command, struct dm_ioctl *request) {
    AUTO_CLOSE int fd = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);

    return fd < 0 || ioctl(fd, command, request) < 0 ? -errno : 0;
}

static int control(unsigned long command, const char *name, uint32_t flags, struct dm_ioctl *request, size_t size) {
    prepare(request, size, name, flags);
    return submit(command, request);
}

int mapping_create(const char *name, const char *uuid, const char *type, uint64_t size, const char *parameters) {
    struct {
        struct dm_ioctl head;
        struct dm_target_spec target;
        char parameters[MAPPING_PARAMETERS_MAX];
    } request = {.target.length = size / SECTOR_SIZE};

    prepare(&request.head, sizeof(request.head), name, 0);
    snprintf(request.head.uuid, sizeof(request.head.uuid), "%s", uuid);
    int r = submit(DM_DEV_CREATE, &request.head);
    if (r < 0)
        return r;

    /* With this flag, the kernel wipes its copy of the request. */
    prepare(&request.head, sizeof(request), name, DM_SECURE_DATA_FLAG);
    request.head.target_count = 1;
    snprintf(request.target.target_type, sizeof(request.target.target_type), "%s", type);
    memcpy(request.parameters, parameters, strnlen(parameters, sizeof(request.parameters) - 1));
    r = submit(DM_TABLE_LOAD, &request.head);
    explicit_bzero(&request, sizeof(request));
    /* Without DM_SUSPEND_FLAG, this makes the table live. */
    return r < 0 ? r : control(DM_DEV_SUSPEND, name, DM_SECURE_DATA_FLAG, &request.head, sizeof(request.head));
}

int mapping_device(const char *name, dev_t *ret) {
    struct dm_ioctl request;

    int r = control(DM_DEV_STATUS, name, 0, &request, sizeof(request));
    if (r >= 0)
        *ret = (dev_t) request.dev;
    return r;
}

int mapping_remove(const char *name, bool deferred) {
    struct dm_ioctl request;

    return control(DM_DEV_REMOVE, name, deferred ? DM_DEFERRED_REMOVE : 0, &request, sizeof(request));
}

int mapping_list(char ***ret) {
    AUTO(strv_freep) char **names = NULL;

    AUTO_FREE struct dm_ioctl *request = calloc(1, LIST_SIZE);
    if (!request)
        return -ENOMEM;

    int r = control(DM_LIST_DEVICES, "", 0, request, LIST_SIZE);
    if (r < 0)
        return r;
    if (request->flags & DM_BUFFER_FULL_FLAG)
        return -ENOBUFS;

    const struct dm_name_list *entry = (const void *) ((const char *) request + request->data_start);
    for (; entry->dev != 0; entry = (const void *) ((const char *) entry + entry->next)) {
        if (strv_append(&names, entry->name) < 0)
            return -ENOMEM;
        if (entry->next == 0)
            break;
    }
    *ret = TAKE_PTR(names);
    return 0;
}

void mapping_remove_orphans(void) {
    AUTO(strv_freep) char **names = NULL;

    (void) mapping_list(&names);
    STRV_FOREACH (name, names) {
        Name id = layout_task_of_mapping(*name);

        if (id.text[0] && access(layout_runtime(id.text, NULL).text, F_OK) < 0 && errno == ENOENT)
            (void) mapping_remove(*name, true);
    }
}
