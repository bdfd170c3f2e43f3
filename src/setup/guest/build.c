#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "machine/plan.h"
#include "setup/attach.h"
#include "setup/cgroups.h"
#include "setup/guest/guest.h"
#include "setup/launch.h"
#include "setup/mounts.h"
#include "setup/root.h"
#include "setup/scratch.h"
#include "setup/volume.h"
#include "unit/image.h"

/* Two for each visitor that the gate lets in at a time, and a few. */
#define SUPERVISOR_PROCESSES_MAX 520
#define ETC_FILE_MAX (64 * MIB)

/* Where systemd would have put the unit, since the watcher counts the levels. */
static int build_cgroups(const Setup *setup, Error *error) {
    Name path = setup->cgroup;

    int r = mounts_new("cgroup2", CGROUP_MOUNT, MOUNT_INERT, "nsdelegate", error);
    if (r < 0)
        return r;
    r = file_make_parents(AT_FDCWD, name_format("%s/-", path.text).text, 0755);
    for (const char *end = path.text + strlen(CGROUP_MOUNT); r >= 0 && end; end = strchr(end + 1, '/'))
        r = file_printf(AT_FDCWD, name_format("%.*s/cgroup.subtree_control", (int) (end - path.text), path.text).text,
                        "+cpu +memory +io +pids");
    if (r < 0 || (r = file_printf(AT_FDCWD, name_format("%s/cgroup.procs", path.text).text, "0")) < 0)
        return error_errno(error, r, "cannot make the guest's cgroups");
    if ((r = cgroups_build(path.text, &setup->limits, setup->user, error)) < 0)
        return r;

    /* A command can reach the relay of exposed ports through QEMU, and so cause processes here. */
    r = file_printf(AT_FDCWD, name_format("%s/" CGROUP_SUPERVISOR "/pids.max", path.text).text, "%d",
                    SUPERVISOR_PROCESSES_MAX);
    return r < 0 ? error_errno(error, r, "cannot limit the guest's supervisor") : 0;
}

static int copy_entry(const FTSENT *entry, const char *target) {
    AUTO(buffer_done) Buffer data = {0};
    char link[PATH_MAX] = "";

    switch (entry->fts_info) {
    case FTS_D:
        return mkdir(target, 0755) < 0 && errno != EEXIST ? -errno : 0;
    case FTS_DP:
        return 0;
    case FTS_SL:
        return readlink(entry->fts_path, link, sizeof(link) - 1) < 0 || symlink(link, target) < 0 ? -errno : 0;
    case FTS_F:
        return file_read(AT_FDCWD, entry->fts_path, &data, ETC_FILE_MAX)
                   ?: file_create(AT_FDCWD, target, entry->fts_statp->st_mode & 0777, buffer_data(&data), data.size);
    default:
        return -(entry->fts_errno ?: EIO);
    }
}

/* From the host's stage to ours. */
static int copy_tree(const char *name, Error *error) {
    FTS *walk =
        fts_open((char *[]){name_format(MACHINE_FILES "/%s", name).text, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    int r = walk ? 0 : -errno;

    for (FTSENT *entry; r >= 0 && (entry = fts_read(walk));)
        r = copy_entry(entry, entry->fts_path + strlen(MACHINE_FILES "/"));
    if (walk)
        fts_close(walk);
    return r < 0 ? error_errno(error, r, "cannot copy the task's /etc") : 0;
}

/* An overlay has to merge it with the image's, and cannot look into a mount. */
static int add_etc(const Message *spec, Error *error) {
    if (image_is_overlaid(spec))
        return copy_tree(STAGE_TASK, error) ?: copy_tree(STAGE_BELOW, error);
    return mounts_bind(MACHINE_FILES "/" STAGE_TASK "/etc", STAGE_TASK "/etc", 0, error);
}

static int add_layers(const Message *spec, Error *error) {
    unsigned slot = SLOT_FIRST_LAYER;

    (void) file_make_parents(AT_FDCWD, IMAGE_LAYERS "/-", 0700);
    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_LAYER &&
            symlink(name_format(DISK_PREFIX DISK_SHELF "-%u", slot++).text, image_layer_path(value.data).text) < 0 &&
            errno != EEXIST)
            return error_errno(error, errno, "cannot name the image's layers");
    return 0;
}

static int add_volume(const Attaching *attaching, const Attachment *volume, unsigned index, Error *error) {
    Name stage = attach_volume_stage(volume);

    if (mkdir(stage.text, 0700) < 0 ||
        mount(name_format(DISK_PREFIX DISK_VOLUME "%u", index).text, stage.text, "ext4",
              MS_NOSUID | MS_NODEV | (volume->read_only ? MS_RDONLY : 0), VOLUME_MOUNT_OPTIONS) < 0)
        return errno == EROFS ? error_set(error, ERROR_START_FAILED,
                                          "its last writer was cut off; attach it once without :ro, which mends it")
                              : error_errno(error, errno, "cannot mount its file system");
    return attach_place_volume(volume, attaching->user, error);
}

static int add_host_path(const Attaching *attaching, const Attachment *shown, unsigned index, Error *error) {
    Name source = name_format(MACHINE_FILES "/%s", attach_host_path_stage(index).text);

    if (access(source.text, F_OK) < 0)
        return shown->optional ? 0 : error_set(error, ERROR_START_FAILED, "not everyone may read it");
    return attach_place_host_path(source.text, shown, attaching->user, error);
}

int guest_build(Guest *guest, Error *error) {
    Setup *setup = &guest->setup;
    const Message *spec = &setup->spec.message;
    int r;

    if ((r = privilege_limit(&setup->limits, error)) < 0 || (r = build_cgroups(setup, error)) < 0 ||
        (r = root_open_stage(layout_runtime(setup->spec.id, NULL).text, error)) < 0)
        return r;
    if (mount(DISK_PREFIX DISK_SCRATCH, STAGE_SCRATCH, "ext4", MS_NOSUID | MS_NODEV, SCRATCH_MOUNT_OPTIONS) < 0)
        return error_errno(error, errno, "cannot mount scratch");
    if ((r = root_build_task(spec, setup->cgroup.text, &setup->limits, setup->user, error)) < 0 ||
        (r = add_etc(spec, error)) < 0 || (r = add_layers(spec, error)) < 0 ||
        (r = attach_each(&(Attaching){spec, setup->user, add_volume, add_host_path}, error)) < 0 ||
        (r = root_finish_task(spec, setup->user, error)) < 0)
        return r;
    return launch_prepare_init(setup, error);
}
