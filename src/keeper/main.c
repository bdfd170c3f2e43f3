/* cordon-keeper's start and end. cordon-setup has given it the descriptors of unit/layout.h. */

#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/client.h"
#include "keeper/environment.h"
#include "keeper/gate.h"
#include "keeper/history.h"
#include "keeper/init.h"
#include "keeper/recorder.h"
#include "keeper/tier.h"
#include "keeper/witness.h"
#include "wire/confine.h"

static int on_startup_message(Link *link, const Message *message, void *userdata) {
    return 0;
}

/* The cordond that asked for this task is gone, and nobody else knows of it. */
static void on_startup_close(Link *link, int code, void *userdata) {
    Keeper *keeper = userdata;

    keeper->startup = link_free(keeper->startup);
    keeper_end(keeper, RESULT_ABANDONED);
}

static int on_signal(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    keeper_end(userdata, RESULT_STOPPED);
    return 0;
}

/* `systemctl kill` signals every process of the unit. What is meant for the commands must not end the task. */
static int handle_signals(Keeper *keeper) {
    static const int stopping[] = {SIGTERM, SIGINT, SIGQUIT};
    sigset_t all;
    int r = 0;

    sigfillset(&all);
    if (sigprocmask(SIG_BLOCK, &all, NULL) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return -errno;
    for (size_t i = 0; i < ELEMENTSOF(stopping) && r >= 0; i++)
        r = sd_event_add_signal(keeper->event, NULL, stopping[i], on_signal, keeper);
    return r;
}

static int start(Keeper *keeper) {
    int r;

    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NAME, "cordon-keeper") < 0 ||
        pread(KEEPER_FD_LEDGER, &keeper->ledger, sizeof(Ledger), 0) < 0)
        return -errno;
    if ((r = spec_read(UNIT_FD_SPEC, &keeper->spec)) < 0 || (r = sd_event_new(&keeper->event)) < 0)
        return r;
    keeper->limits = limits_from_message(&keeper->spec.message);
    keeper->tier = tier_find(&keeper->spec.message);
    if (!keeper->tier)
        return -EOPNOTSUPP;

    if ((r = handle_signals(keeper)) < 0 || (r = environment_build(&keeper->spec.message, &keeper->environment)) < 0 ||
        (r = journal_new(JOURNAL_SOCKET, "cordon-keeper", &keeper->spec.message, keeper->event, &keeper->journal)) <
            0 ||
        (r = link_new(keeper->event, stream_new(UNIT_FD_STARTUP, KIB, false), on_startup_message, on_startup_close,
                      keeper, &keeper->startup)) < 0 ||
        (r = witness_start(keeper)) < 0 || (r = recorder_start(keeper)) < 0 || (r = history_start(keeper)) < 0 ||
        (r = gate_connect(keeper)) < 0 || (r = clients_listen(keeper)) < 0 || (r = init_connect(keeper)) < 0 ||
        (keeper->tier->start && (r = keeper->tier->start(keeper)) < 0))
        return r;
    return confine_from_message(&keeper->spec.message, FIELD_KEEPER_FILTER);
}

static void finish(Keeper *keeper) {
    siginfo_t info;

    if (keeper->tier->halt)
        keeper->tier->halt(keeper);
    (void) syscall(SYS_pidfd_send_signal, KEEPER_FD_INIT_PROCESS, SIGKILL, NULL, 0);
    init_disconnect(keeper);
    gate_disconnect(keeper);
    TAILQ_FOREACH_SAFE (job, &keeper->jobs, link)
        job_abandon(job);
    clients_close(keeper);

    /* This returns when the PID namespace is empty. */
    (void) waitid(P_PIDFD, KEEPER_FD_INIT_PROCESS, &info, WEXITED);
    if (keeper->tier->finish)
        keeper->tier->finish(keeper);
    keeper->ledger.records_lost = witness_finish(keeper);
    keeper->ledger.records_lost += recorder_flush(keeper);
    keeper->ledger.records_lost += gate_await_end(keeper);
    keeper->ledger.keeper_finished = true;
    keeper_save(keeper);
}

int main(void) {
    static Keeper keeper;

    TAILQ_INIT(&keeper.clients);
    TAILQ_INIT(&keeper.exposes);
    TAILQ_INIT(&keeper.jobs);
    TAILQ_INIT(&keeper.groups);

    int r = start(&keeper);
    if (r >= 0)
        r = sd_event_loop(keeper.event);
    if (r < 0) {
        log_warning("cordon-keeper cannot run (only cordon-setup starts it): %s", strerror(-r));
        _exit(EXIT_FAILURE);
    }
    finish(&keeper);
    /* LeakSanitizer, which would run at exit(), needs calls that the filter refuses. */
    _exit(keeper.ledger.cause[0] ? EXIT_FAILURE : EXIT_SUCCESS);
}
