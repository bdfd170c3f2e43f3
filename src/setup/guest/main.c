/* cordon-guest is PID 1 of a microVM. It builds the task there with cordon-setup's own code, starts cordon-init on a
 * serial port, and stays outside the task's namespaces to act for the keeper. The host trusts none of it. */

#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "machine/plan.h"
#include "setup/guest/guest.h"
#include "setup/guest/interface.h"
#include "setup/guest/visit.h"
#include "setup/launch.h"
#include "setup/mounts.h"

#define PORT_TRIES 10000
/* For QEMU to take what was written last. */
#define LAST_WORDS_MSEC 300

static const SetupTier guest_tier = {.become = launch_become_init};

/* The driver learns of a port, and then that the host has it open, some time after it is loaded. */
static int open_port(int number, Error *error) {
    AUTO_CLOSE int fd = -1;

    for (int i = 0; i < PORT_TRIES; i++) {
        AUTO(globfree) glob_t found = {0};

        if (fd < 0 && glob(name_format("/dev/vport*p%d", number).text, 0, NULL, &found) == 0)
            fd = open(found.gl_pathv[0], O_RDWR | O_NONBLOCK | O_CLOEXEC);
        /* With no events asked for, only a hang-up counts. */
        if (fd >= 0 && poll(&(struct pollfd){fd}, 1, 0) == 0)
            return TAKE_FD(fd);
        (void) poll(NULL, 0, 1);
    }
    return error_set(error, ERROR_START_FAILED, "the guest has no serial port %d", number);
}

static int read_spec(Setup *setup, Error *error) {
    AUTO_CLOSE int fd = open(MACHINE_FILES "/" FILES_SPEC, O_RDONLY | O_CLOEXEC);

    int r = fd < 0 ? -errno : spec_read(fd, &setup->spec);
    if (r >= 0)
        r = file_make_parents(AT_FDCWD, layout_runtime(setup->spec.id, "-").text, 0755);
    if (r < 0)
        return error_errno(error, r, "cannot read the guest's specification");

    uid_t uid = (uid_t) message_number(&setup->spec.message, FIELD_UID, 0);
    setup->user = (User){uid, uid};
    setup->limits = limits_from_message(&setup->spec.message);
    setup->cgroup = layout_cgroup(&setup->spec.message);
    return 0;
}

static int start(Guest *guest, int port, Error *error) {
    Setup *setup = &guest->setup;
    const Message *spec = &setup->spec.message;
    int r;

    if (mount(name_format(DISK_PREFIX DISK_SHELF "-%d", SLOT_FILES).text, MACHINE_FILES, "erofs",
              MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_errno(error, errno, "cannot mount the task's files in the guest");
    if ((r = mounts_new("tmpfs", "/run", MOUNT_INERT, "mode=755", error)) < 0 ||
        (r = mounts_new("tmpfs", "/var", MOUNT_INERT, "mode=755", error)) < 0 || (r = read_spec(setup, error)) < 0 ||
        (r = lookout_launch(&guest->lookout, spec, error)) < 0 || (r = interface_raise(error)) < 0 ||
        (r = guest_build(guest, error)) < 0 ||
        (r = lookout_await(&guest->lookout, spec, setup->cgroup.text, error)) < 0 ||
        (r = guest->calls = open_port(PORT_CALLS, error)) < 0)
        return r;

    guest->visits = visits_listen();
    if (guest->visits < 0)
        return error_errno(error, guest->visits, "cannot listen for visitors");
    return launch_fork(setup, port, &guest->init, error);
}

int main(void) {
    static Guest guest = {.setup.tier = &guest_tier};
    Error error;

    if (getpid() != 1 || access(DISK_PREFIX DISK_SCRATCH, F_OK) < 0) {
        log_warning("cordon-guest runs only as PID 1 of a microVM.");
        return EXIT_FAILURE;
    }
    umask(0);

    int port = open_port(PORT_INIT, &error), r;
    if (port < 0)
        log_warning("%s", error.message);
    else if (start(&guest, port, &error) < 0)
        launch_report(port, &error);
    else if ((r = guest_serve(&guest)) < 0)
        log_warning("cordon-guest cannot go on: %s", strerror(-r));
    (void) poll(NULL, 0, LAST_WORDS_MSEC);
    (void) reboot(RB_AUTOBOOT);
    return EXIT_FAILURE;
}
