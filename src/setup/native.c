/* Isolation=native: cordon-init runs on the host's kernel, as PID 1 of the task's namespaces. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "setup/attach.h"
#include "setup/cgroups.h"
#include "setup/idmap.h"
#include "setup/mounts.h"
#include "setup/overlay.h"
#include "setup/program.h"
#include "setup/root.h"
#include "setup/scratch.h"
#include "setup/tier.h"
#include "wire/confine.h"
#include "wire/job.h"

#define HANDED_USER_NAMESPACE (INIT_FD_KEEPER + 1)

int native_build(Setup *setup, Error *error) {
    const char *cgroup = setup->cgroup.text;
    const Limits *limits = &setup->limits;
    dev_t device = 0;
    int r;

    if ((r = scratch_mount(setup->spec.id, limits->of[LIMIT_SCRATCH], STAGE_SCRATCH, &device, error)) < 0 ||
        (r = cgroups_limit_io(cgroup, limits, device, error)) < 0 ||
        (r = root_build_task(&setup->spec.message, cgroup, limits, setup->user, error)) < 0 ||
        (r = root_build_keeper(&setup->spec.message, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_SCRATCH] = mounts_open_confined(STAGE_SCRATCH_PROBE, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_HEALTH] =
             mounts_open_confined(name_format("/sys/fs/ext4/dm-%u", minor(device)).text, error)) < 0)
        return r;
    setup->ledger.scratch_device = device;
    return 0;
}

/* A volume's files and links are a task's. So it comes after the keeper has taken its /usr from this root, and after
 * all that root writes there by path. */
int native_attach(Setup *setup, Error *error) {
    int r = attach_all(&setup->spec.message, setup->cgroup.text, setup->user, error);

    return r < 0 ? r : root_finish_task(&setup->spec.message, setup->user, error);
}

static int finish(Setup *setup, Error *error) {
    int r = native_attach(setup, error);

    if (r >= 0 && message_flag(&setup->spec.message, FIELD_AS_ROOT))
        r = setup->handed[setup->handed_count++] = idmap_open(0, setup->user, error);
    return MIN(r, 0);
}

static int open_payload_cgroup(const Setup *setup, const char *name, Error *error) {
    char path[sizeof(Name) + 32];

    snprintf(path, sizeof(path), "%s/%s", setup->cgroup.text, name);
    return mounts_open_confined(path, error);
}

static int become_init(const Setup *setup, Error *error) {
    int fds[INIT_FD_COUNT] = {[INIT_FD_KEEPER] = INIT_FD_KEEPER}, program, r;
    const Message *spec = &setup->spec.message;

    if ((r = program = program_open(CORDON_LIBEXEC_DIR "/cordon-init", error)) < 0 ||
        (r = fds[INIT_FD_COMMANDS_CGROUP] = open_payload_cgroup(setup, CGROUP_COMMANDS, error)) < 0 ||
        (r = fds[INIT_FD_TRANSFERS_CGROUP] = open_payload_cgroup(setup, CGROUP_TRANSFERS, error)) < 0 ||
        (r = fds[INIT_FD_ROOT_BASE] = root_open_view(spec, STAGE_BASE, error)) < 0 ||
        (r = fds[INIT_FD_ROOT_UPPER] = root_open_view(spec, STAGE_UPPER, error)) < 0 ||
        (r = root_enter_task(spec, &setup->limits, error)) < 0 ||
        (r = message_flag(spec, FIELD_AS_ROOT) ? privilege_drop_as_root(HANDED_USER_NAMESPACE, error)
                                               : privilege_drop(setup->user, error)) < 0)
        return r;

    fds[0] = fds[1] = fds[2] = open("/dev/null", O_RDWR | O_CLOEXEC);
    r = fds[0] < 0 || setsid() < 0 ? -errno : confine_from_message(spec, FIELD_TASK_FILTER);
    if (r < 0)
        return error_errno(error, r, "cannot confine cordon-init");
    return program_become(program, (const char *[]){"cordon-init", NULL}, fds, INIT_FD_COUNT, error);
}

const SetupTier native_tier = {.build = native_build, .finish = finish, .become = become_init, .is_watched = true};
