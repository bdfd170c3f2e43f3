/* cordon-setup is the one privileged step of a task. It builds everything from cordond's specification, forks
 * cordon-init into the task's namespaces and becomes cordon-keeper, both as the dynamic user. It reads nothing that a
 * task chose, and it undoes nothing: all that it makes is freed with its namespaces and its unit. */

#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "setup/announce.h"
#include "setup/cgroups.h"
#include "setup/gate.h"
#include "setup/launch.h"
#include "setup/mounts.h"
#include "setup/program.h"
#include "setup/root.h"
#include "setup/tier.h"
#include "setup/usher.h"
#include "unit/disk.h"
#include "unit/layout.h"
#include "unit/standby.h"

/* systemd made the runtime directory for the dynamic user, which is how we learn who that is. It then becomes root's,
 * so that cordond can open what is in it without trusting that user. */
static int take_runtime_directory(Setup *setup, Error *error) {
    AUTO(draft_done) Draft identity = spec_identity(&setup->spec.message), order = spec_order(&setup->spec.message);
    Name path = layout_runtime(setup->spec.id, NULL);
    int *fds = setup->keeper_fds, r;
    struct stat status;

    int directory = setup->runtime = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0 || fstat(directory, &status) < 0 || fchown(directory, 0, 0) < 0)
        return error_errno(error, errno, "cannot take over %s", path.text);
    if (status.st_uid == 0 || status.st_gid == 0)
        return error_set(error, ERROR_FAILED, "the unit has no dynamic user");
    setup->user = (User){status.st_uid, status.st_gid};

    fds[KEEPER_FD_LEDGER] = openat(directory, RUNTIME_LEDGER, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    r = fds[KEEPER_FD_LEDGER] < 0 ? -errno : ledger_write(fds[KEEPER_FD_LEDGER], &setup->ledger);
    if (r >= 0)
        r = draft_seal(&identity, 0) ?: draft_seal(&order, 0);
    if (r >= 0)
        r = file_create(directory, RUNTIME_ORDER, 0600, buffer_data(&order.buffer), order.buffer.size);
    if (r >= 0)
        r = file_create(directory, RUNTIME_IDENTITY, 0644, buffer_data(&identity.buffer), identity.buffer.size);
    if (r >= 0)
        r = fds[KEEPER_FD_LISTENER] = layout_listen(setup->spec.id, RUNTIME_CONTROL);
    return r < 0 ? error_errno(error, r, "cannot write to %s", path.text) : 0;
}

/* Books the time of the step that has just given this result. */
static int timed(Setup *setup, StartStep step, int result) {
    timeline_book(&setup->ledger.timeline, step);
    return result;
}

static int meet_daemon(Setup *setup, Stream *gate, Error *error) {
    Timeline *timeline = &setup->ledger.timeline;
    uint64_t launched = 0;

    int r = gate_open(gate, &launched, error);
    timeline->mark = message_number(&setup->spec.message, FIELD_ORDERED, 0);
    timeline_book_until(timeline, STEP_QUEUE, launched);
    return timed(setup, STEP_SYSTEMD, r);
}

static int build(Setup *setup, Error *error) {
    const char *id = setup->spec.id, *cgroup = setup->cgroup.text;
    const Limits *limits = &setup->limits;
    AUTO(stream_done) Stream gate = stream_new(-1, 0, false);
    Listeners listeners = {0};
    int r;

    if ((r = tier_find(&setup->spec.message, &setup->tier, error)) < 0)
        return r;

    Limits on_host = tier_host_limits(&setup->spec.message);
    if ((r = meet_daemon(setup, &gate, error)) < 0 || (r = privilege_limit(limits, error)) < 0 ||
        (r = take_runtime_directory(setup, error)) < 0 ||
        (r = timed(setup, STEP_CGROUPS, cgroups_build(cgroup, &on_host, setup->user, error))) < 0 ||
        (r = watch_ask(&setup->watching, &setup->spec.message, setup->tier->is_watched ? cgroup : NULL, error)) < 0 ||
        (r = network_build(limits, &listeners, error)) < 0 ||
        (r = timed(setup, STEP_NETWORK, gate_equip(&gate, &setup->spec.message, &listeners, error))) < 0)
        return r;

    if ((r = root_open_stage(layout_runtime(id, NULL).text, error)) < 0 || (r = setup->tier->build(setup, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_CGROUP] = mounts_open_confined(cgroup, error)) < 0 ||
        (r = setup->keeper_fds[KEEPER_FD_STORE] = timed(setup, STEP_ROOT, disk_open(error))) < 0 ||
        (r = timed(setup, STEP_GATE, gate_await(&gate, &setup->spec.message, &setup->gate, error))) < 0)
        return r;

    r = program_open("/dev/null", error);
    for (int fd = KEEPER_FD_RUNTIME; fd <= KEEPER_FD_RUNTIME_TRACE; fd++)
        setup->keeper_fds[fd] = r;
    if (r < 0 || (r = timed(setup, STEP_ROOT, setup->tier->finish(setup, error))) < 0)
        return r;
    r = watch_await(&setup->watching, &setup->spec.message, &gate, setup->keeper_fds, &setup->ledger, error);
    if (timed(setup, STEP_WATCHER, r) < 0)
        return r;
    setup->keeper_fds[KEEPER_FD_GATE] = TAKE_FD(gate.fd);
    return 0;
}

/* A standby's record goes nowhere: its usher writes one at the claim. */
static int record_start(Setup *setup, Error *error) {
    setup->ledger.start_recorded = START_IN_DOUBT;
    setup->ledger.keeper_uid = setup->user.uid;
    setup->ledger.keeper_pid = (uint32_t) getpid();
    setup->ledger.gate_uid = setup->gate.uid;
    setup->ledger.gate_pid = (uint32_t) setup->gate.pid;
    int r = ledger_write(setup->keeper_fds[KEEPER_FD_LEDGER], &setup->ledger);
    if (r < 0)
        return error_errno(error, r, "cannot write the ledger");

    r = announce_start(setup, &setup->spec.message, error);
    if (r < 0)
        return r;

    setup->ledger.start_recorded = true;
    r = ledger_write(setup->keeper_fds[KEEPER_FD_LEDGER], &setup->ledger);
    return r < 0 ? error_errno(error, r, "cannot write the ledger") : 0;
}

static int fork_init(Setup *setup, Error *error) {
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(error, errno, "cannot make a socket for cordon-init");

    AUTO_CLOSE int theirs = pair[1];
    setup->keeper_fds[KEEPER_FD_INIT] = pair[0];
    return launch_fork(setup, theirs, &setup->keeper_fds[KEEPER_FD_INIT_PROCESS], error);
}

static int become_keeper(const Setup *setup, Error *error) {
    int program, r;

    if ((r = program = program_open(CORDON_LIBEXEC_DIR "/cordon-keeper", error)) < 0 ||
        (r = mounts_enter(STAGE_KEEPER, error)) < 0 || (r = privilege_drop(setup->user, error)) < 0)
        return r;
    return program_become(program, (const char *[]){"cordon-keeper", NULL}, setup->keeper_fds, KEEPER_FD_COUNT, error);
}

int main(void) {
    Setup setup = {.keeper_fds = {UNIT_FD_SPEC, UNIT_FD_STARTUP, UNIT_FD_LOG, [KEEPER_FD_LEDGER] = -1}};
    Error error;

    /* The key passes through this process. */
    (void) prctl(PR_SET_DUMPABLE, 0);
    umask(0);

    if (spec_is_spent(UNIT_FD_SPEC)) {
        log_warning("A task cannot be restarted. Create a new one.");
        return EXIT_FAILURE;
    }

    int r = spec_read(UNIT_FD_SPEC, &setup.spec);
    if (r < 0) {
        log_warning("Cannot read the task's specification (only systemd runs this program): %s", strerror(-r));
        spec_done(&setup.spec);
        return EXIT_FAILURE;
    }
    setup.limits = limits_from_message(&setup.spec.message);
    setup.watching = watch_new();
    setup.cgroup = layout_cgroup(&setup.spec.message);

    if (build(&setup, &error) >= 0 && record_start(&setup, &error) >= 0 && fork_init(&setup, &error) >= 0 &&
        (!spec_is_standby(&setup.spec.message) || usher_start(&setup, &error) >= 0))
        (void) become_keeper(&setup, &error);

    /* The sweep would write it, but it can be killed too, and cordon-recover goes by this record. */
    if (!setup.ledger.start_recorded)
        (void) record_start(&setup, &(Error){0});
    setup.ledger.result = RESULT_SETUP_FAILED;
    snprintf(setup.ledger.cause, sizeof(setup.ledger.cause), "%s", error.message);
    (void) ledger_write(setup.keeper_fds[KEEPER_FD_LEDGER], &setup.ledger);
    launch_report(UNIT_FD_STARTUP, &error);
    watch_done(&setup.watching);
    spec_done(&setup.spec);
    return EXIT_FAILURE;
}
