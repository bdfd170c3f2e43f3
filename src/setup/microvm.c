/* Isolation=microvm: QEMU and cordon-lend run in a root of their own, and cordon-guest builds the task's in the guest.
 * The host mounts nothing that the guest can write: scratch and volumes are only devices here. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/strv.h"
#include "machine/plan.h"
#include "setup/attach.h"
#include "setup/cgroups.h"
#include "setup/etc.h"
#include "setup/mounts.h"
#include "setup/network.h"
#include "setup/program.h"
#include "setup/qemu.h"
#include "setup/root.h"
#include "setup/scratch.h"
#include "setup/stock.h"
#include "setup/tier.h"
#include "setup/volume.h"
#include "unit/image.h"
#include "wire/confine.h"
#include "wire/job.h"

#define STAGE_MACHINE "machine"
#define CGROUP_MACHINE CGROUP_PAYLOAD "/machine"

/* Where `become` finds what was handed to it. Each disk has to stay open, or its mapping would go before QEMU came. */
enum {
    HANDED_CALLS = INIT_FD_KEEPER + 1,
    HANDED_CONSOLE,
    HANDED_MARK,
    HANDED_SYSTEM,
    HANDED_FIRST_DISK,
};
_Static_assert(HANDED_FIRST_DISK - HANDED_CALLS + 1 + VOLUMES_PER_TASK_MAX <= HANDED_MAX, "all can be handed over");

static int hand(Setup *setup, int fd, const char *what, Error *error) {
    if (fd < 0)
        return error_errno(error, errno, "cannot open %s", what);
    setup->handed[setup->handed_count++] = fd;
    return 0;
}

static int add_socket(Setup *setup, int *keepers, Error *error) {
    int pair[2] = {-1, -1};

    (void) socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    *keepers = pair[0];
    return hand(setup, pair[1], "a socket", error);
}

static int add_stock(Setup *setup, Error *error) {
    int r;

    AUTO_CLOSE int stock = stock_open(setup->user, error);
    if (stock < 0)
        return stock;
    if ((r = hand(setup, openat(stock, STOCK_MARK, O_WRONLY | O_CLOEXEC), STOCK_DIR, error)) < 0 ||
        (r = hand(setup, openat(stock, STOCK_SYSTEM, O_RDONLY | O_CLOEXEC), STOCK_DIR, error)) < 0 ||
        (r = mounts_bind(STOCK_DIR "/" STOCK_KERNEL, STAGE_MACHINE QEMU_KERNEL, MS_RDONLY | MOUNT_INERT, error)) < 0)
        return r;
    return mounts_bind(STOCK_DIR "/" STOCK_INITRAMFS, STAGE_MACHINE QEMU_INITRAMFS, MS_RDONLY | MOUNT_INERT, error);
}

/* A node that is the user's and in this root alone, so the host's keeps its owner and mode. */
static int add_node(const char *path, const char *model, User user, Error *error) {
    Name node = name_format(STAGE_MACHINE "%s", path);
    struct stat status;

    if (stat(model, &status) < 0 || mknod(node.text, (status.st_mode & S_IFMT) | 0600, status.st_rdev) < 0 ||
        chown(node.text, user.uid, user.gid) < 0)
        return error_errno(error, errno, "cannot give %s to QEMU", model);
    return 0;
}

static int add_disk(Setup *setup, const char *name, Device *disk, Error *error) {
    return add_node(name_format(DISK_PREFIX "%s", name).text, disk->path, setup->user, error)
               ?: cgroups_limit_io(setup->cgroup.text, &setup->limits, disk->number, error)
               ?: hand(setup, TAKE_FD(disk->fd), disk->path, error);
}

static int build_root(User user, Error *error) {
    static const char *const devices[] = {MICROVM_DEVICE, "/dev/null", "/dev/urandom"};
    int r;

    if ((r = mounts_new("tmpfs", STAGE_MACHINE, MS_NOSUID, "mode=755", error)) < 0 ||
        (r = root_add_system(STAGE_MACHINE, NULL, error)) < 0)
        return r;
    if (mkdir(STAGE_MACHINE "/dev", 0755) < 0 || mkdir(STAGE_MACHINE "/etc", 0755) < 0 ||
        mkdir(STAGE_MACHINE MACHINE_FILES, 0755) < 0)
        return error_errno(error, errno, "cannot make QEMU's root");
    r = file_create(AT_FDCWD, STAGE_MACHINE "/etc/resolv.conf", 0644, NETWORK_RESOLV_CONF, strlen(NETWORK_RESOLV_CONF));
    if (r < 0)
        return error_errno(error, r, "cannot make QEMU's root");
    if (access("/etc/ld.so.cache", F_OK) == 0)
        r = mounts_bind("/etc/ld.so.cache", STAGE_MACHINE "/etc/ld.so.cache", MS_RDONLY | MOUNT_INERT, error);
#ifdef __SANITIZE_ADDRESS__
    if (r >= 0)
        r = mounts_new("proc", STAGE_MACHINE "/proc", MOUNT_INERT, "subset=pid", error);
#endif
    for (size_t i = 0; i < ELEMENTSOF(devices) && r >= 0; i++)
        r = add_node(devices[i], devices[i], user, error);
    return r;
}

/* STAGE_TASK holds only /etc. */
static int build(Setup *setup, Error *error) {
    int r;

    if ((r = tier_check_host(TIER_MICROVM, error)) < 0 || (r = build_root(setup->user, error)) < 0 ||
        (r = root_build_keeper(STAGE_MACHINE, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_SCRATCH] = setup->keeper_fds[KEEPER_FD_HEALTH] =
             program_open("/dev/null", error)) < 0)
        return r;
    if (mkdir(STAGE_TASK, 0755) < 0 || mkdir(STAGE_BELOW, 0755) < 0 ||
        mkdir(name_format("%s/" CGROUP_MACHINE, setup->cgroup.text).text, 0755) < 0)
        return error_errno(error, errno, "cannot prepare the stage");
    return etc_build(&setup->spec.message, setup->user, error);
}

static int add_files(const char *source, Error *error) {
    Name target = name_format(STAGE_MACHINE MACHINE_FILES "/%s", source);
    struct stat status;

    if (stat(source, &status) < 0 ||
        (S_ISDIR(status.st_mode) ? mkdir(target.text, 0755) : mknod(target.text, S_IFREG | 0644, 0)) < 0 ||
        mount(source, target.text, NULL, MS_BIND | MS_REC, NULL) < 0)
        return error_errno(error, errno, "cannot bind %s", target.text);
    return 0;
}

static int lend_volume(const Attaching *attaching, const Attachment *volume, unsigned index, Error *error) {
    AUTO(device_done) Device disk = DEVICE_NONE;

    return volume_open_for_guest(attaching->spec, volume, &disk, error)
               ?: add_disk(attaching->userdata, name_format(DISK_VOLUME "%u", index).text, &disk, error);
}

static int lend_host_path(const Attaching *attaching, const Attachment *shown, unsigned index, Error *error) {
    int r = attach_stage_host_path(shown, index, error);

    return r <= 0 ? r : add_files(attach_host_path_stage(index).text, error);
}

/* Only what the guest builds the task from. */
static int add_spec(const Setup *setup, Error *error) {
    static const Field fields[] = {FIELD_TASK,    FIELD_LIMITS,          FIELD_TASK_FILTER,   FIELD_LAYER,
                                   FIELD_ON_HOST, FIELD_IMAGE_DIRECTORY, FIELD_WRITABLE_ROOT, FIELD_AS_ROOT,
                                   FIELD_VOLUME,  FIELD_READ_ONLY_PATH,  FIELD_AUDIT};
    AUTO(draft_done) Draft draft = draft_new(MESSAGE_SPEC, 0);

    for (size_t i = 0; i < ELEMENTSOF(fields); i++)
        draft_copy(&draft, &setup->spec.message, fields[i]);
    draft_number(&draft, FIELD_UID, setup->user.uid);

    int r = draft_seal(&draft, 0)
                ?: file_create(AT_FDCWD, STAGE_MACHINE MACHINE_FILES "/" FILES_SPEC, 0644, buffer_data(&draft.buffer),
                               draft.buffer.size);
    return r < 0 ? error_errno(error, r, "cannot write the guest's specification") : 0;
}

static int finish(Setup *setup, Error *error) {
    Attaching attaching = {&setup->spec.message, setup->user, lend_volume, lend_host_path, setup};
    AUTO(device_done) Device scratch = DEVICE_NONE;
    int r;

    if ((r = add_socket(setup, &setup->keeper_fds[KEEPER_FD_RUNTIME], error)) < 0 ||
        (r = add_socket(setup, &setup->keeper_fds[KEEPER_FD_RUNTIME_LOG], error)) < 0 ||
        (r = add_stock(setup, error)) < 0 ||
        (r = scratch_open(setup->spec.id, setup->limits.of[LIMIT_SCRATCH], &scratch, error)) < 0 ||
        (r = add_disk(setup, DISK_SCRATCH, &scratch, error)) < 0 || (r = attach_each(&attaching, error)) < 0 ||
        (r = add_files(STAGE_TASK, error)) < 0 || (r = add_files(STAGE_BELOW, error)) < 0 ||
        (r = add_spec(setup, error)) < 0)
        return r;
    setup->ledger.scratch_device = scratch.number;
    return mounts_make_read_only(STAGE_MACHINE, error);
}

static int fork_qemu(const Setup *setup, int null, int shelf, Error *error) {
    int fds[QEMU_FD_COUNT + HANDED_MAX] = {null,         HANDED_CONSOLE, HANDED_CONSOLE, INIT_FD_KEEPER,
                                           HANDED_CALLS, HANDED_CONSOLE, shelf};
    AUTO(strv_freep) char **arguments = NULL;
    size_t count = QEMU_FD_COUNT;

    for (size_t i = HANDED_FIRST_DISK; i < HANDED_CALLS + setup->handed_count; i++)
        fds[count++] = (int) i;
    if (qemu_arguments(&setup->spec.message, &arguments) < 0)
        return error_oom(error);
    AUTO_CLOSE int program = program_open(MICROVM_PROGRAM, error);
    if (program < 0)
        return program;

    pid_t pid = fork();
    if (pid == 0) {
        (void) program_become(program, (const char **) arguments, fds, count, error);
        dprintf(STDERR_FILENO, "%s\n", error->message);
        _exit(EXIT_FAILURE);
    }
    return pid < 0 ? error_errno(error, errno, "cannot start QEMU") : 0;
}

/* Returns their number. */
static int open_layers(const Message *spec, int fds[static IMAGE_LAYERS_MAX], Error *error) {
    int count = 0;

    FIELD_FOREACH (value, spec)
        if (value.field == FIELD_LAYER && count < IMAGE_LAYERS_MAX &&
            (fds[count++] = open(image_layer_path(value.data).text, O_RDONLY | O_CLOEXEC)) < 0)
            return error_errno(error, errno, "cannot open the image's layer %s", value.data);
    return count;
}

/* The host's kernel lets both do no more than a native task, and each then narrows that. */
static int become(const Setup *setup, Error *error) {
    int fds[LEND_FD_FIRST_LAYER + IMAGE_LAYERS_MAX] = {-1, HANDED_CONSOLE, HANDED_CONSOLE,
                                                       -1, HANDED_MARK,    HANDED_SYSTEM};
    int program, layers, shelf[2];

    int r = file_printf(AT_FDCWD, name_format("%s/" CGROUP_MACHINE "/cgroup.procs", setup->cgroup.text).text, "0");
    if (r < 0 || setsid() < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, shelf) < 0)
        return error_errno(error, r < 0 ? r : errno, "cannot prepare for QEMU");
    if ((r = program = program_open(CORDON_LIBEXEC_DIR "/cordon-lend", error)) < 0 ||
        (r = layers = open_layers(&setup->spec.message, fds + LEND_FD_FIRST_LAYER, error)) < 0 ||
        (r = mounts_enter(STAGE_MACHINE, error)) < 0 || (r = privilege_drop(setup->user, error)) < 0)
        return r;

    fds[0] = open("/dev/null", O_RDWR | O_CLOEXEC);
    fds[LEND_FD_QEMU] = shelf[0];
    r = fds[0] < 0 ? -errno : confine_from_message(&setup->spec.message, FIELD_RUNTIME_FILTER);
    if (r < 0)
        return error_errno(error, r, "cannot confine QEMU");
    return fork_qemu(setup, fds[0], shelf[1], error)
               ?: program_become(program, (const char *[]){"cordon-lend", name_format("%d", layers).text, NULL}, fds,
                                 LEND_FD_FIRST_LAYER + (size_t) layers, error);
}

const SetupTier microvm_tier = {.build = build, .finish = finish, .become = become};
