/* Isolation=native: cordon-init runs on the host's kernel, as PID 1 of the task's namespaces. */

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "setup/attach.h"
#include "setup/cgroups.h"
#include "setup/etc.h"
#include "setup/launch.h"
#include "setup/mounts.h"
#include "setup/root.h"
#include "setup/scratch.h"
#include "setup/volume.h"
#include "unit/image.h"

int native_build(Setup *setup, Error *error) {
    const char *cgroup = setup->cgroup.text;
    const Limits *limits = &setup->limits;
    dev_t device = 0;
    int r;

    if ((r = scratch_mount(setup->spec.id, limits->of[LIMIT_SCRATCH], STAGE_SCRATCH, &device, error)) < 0)
        return r;
    timeline_book(&setup->ledger.timeline, STEP_SCRATCH);

    if ((r = cgroups_limit_io(cgroup, limits, device, error)) < 0 ||
        (r = root_build_task(&setup->spec.message, cgroup, limits, setup->user, error)) < 0 ||
        (r = etc_build(&setup->spec.message, setup->user, error)) < 0 ||
        (r = root_build_keeper(image_is_overlaid(&setup->spec.message) ? NULL : STAGE_TASK, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_SCRATCH] = mounts_open_confined(STAGE_SCRATCH_PROBE, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_HEALTH] =
             mounts_open_confined(name_format("/sys/fs/ext4/dm-%u", minor(device)).text, error)) < 0)
        return r;
    setup->ledger.scratch_device = device;
    return 0;
}

static int add_volume(const Attaching *attaching, const Attachment *volume, unsigned index, Error *error) {
    const Setup *setup = attaching->userdata;
    Name stage = attach_volume_stage(volume);
    dev_t device = 0;
    int r;

    if (mkdir(stage.text, 0700) < 0)
        return error_errno(error, errno, "cannot prepare the stage");
    if ((r = volume_mount(attaching->spec, volume, stage.text, &device, error)) < 0 ||
        (r = cgroups_limit_io(setup->cgroup.text, &setup->limits, device, error)) < 0)
        return r;
    return attach_place_volume(volume, attaching->user, error);
}

static int add_host_path(const Attaching *attaching, const Attachment *shown, unsigned index, Error *error) {
    int r = attach_stage_host_path(shown, index, error);

    return r <= 0 ? r : attach_place_host_path(attach_host_path_stage(index).text, shown, attaching->user, error);
}

/* A volume's files and links are a task's. So it comes after the keeper has taken its /usr from this root, and after
 * all that root writes there by path. */
int native_attach(Setup *setup, Error *error) {
    int r = attach_each(&(Attaching){&setup->spec.message, setup->user, add_volume, add_host_path, setup}, error);

    return r < 0 ? r : root_finish_task(&setup->spec.message, setup->user, error);
}

static int finish(Setup *setup, Error *error) {
    return native_attach(setup, error) ?: launch_prepare_init(setup, error);
}

const SetupTier native_tier = {
    .build = native_build, .finish = finish, .become = launch_become_init, .is_watched = true};
