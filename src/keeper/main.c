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
#include "keeper/job.h"
#include "keeper/recorder.h"
#include "keeper/tier.h"
#include "keeper/witness.h"
#include "wire/confine.h"

/* init sends nothing larger than a chunk of output. */
#define INIT_MESSAGE_MAX (STREAM_CHUNK + 4 * KIB)

static int on_init_message(Link *link, const Message *message, void *userdata) {
    Keeper *keeper = userdata;

    if (keeper->ready) {
        Job *job = job_find(keeper, message->id);

        /* It may be late news of a job that we have given up on. */
        return job ? job_receive(job, message) : message->id <= keeper->last_handle ? 0 : -EBADMSG;
    }

    /* No command has run yet, so these are still cordon's own words. */
    if (message->type != MESSAGE_READY) {
        keeper_fail(keeper, message_text(message, FIELD_MESSAGE) ?: "cordon-init did not start");
        return 0;
    }
    keeper->ready = true;
    Draft draft = draft_new(MESSAGE_READY, 0);
    return link_send(keeper->startup, &draft);
}

static void on_init_close(Link *link, int code, void *userdata) {
    Keeper *keeper = userdata;
    Error cause;

    keeper->init = link_free(keeper->init);
    error_format(&cause, ERROR_FAILED, "%s %s", keeper->tier->process,
                 code == -ECONNRESET ? "died" : "broke the protocol");
    if (keeper->tier->explain)
        keeper->tier->explain(keeper, &cause);
    keeper_fail(keeper, cause.message);
    (void) sd_event_exit(keeper->event, 0);
}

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

static int configure_init(Keeper *keeper) {
    Draft draft = draft_new(MESSAGE_SPEC, 0);

    draft_copy(&draft, &keeper->spec.message, FIELD_COMMAND_FILTER);
    draft_copy(&draft, &keeper->spec.message, FIELD_FIRST_CPU);
    draft_number(&draft, FIELD_CPU_COUNT, limits_cpu_count(&keeper->limits));
    draft_number(&draft, FIELD_DESCRIPTORS_MAX, keeper->limits.of[LIMIT_DESCRIPTORS]);
    return link_send(keeper->init, &draft);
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
        (r = link_new(keeper->event, stream_new(KEEPER_FD_INIT, INIT_MESSAGE_MAX, false), on_init_message,
                      on_init_close, keeper, &keeper->init)) < 0 ||
        (r = witness_start(keeper)) < 0 || (r = recorder_start(keeper)) < 0 || (r = history_start(keeper)) < 0 ||
        (r = gate_connect(keeper)) < 0 || (r = clients_listen(keeper)) < 0 || (r = configure_init(keeper)) < 0 ||
        (keeper->tier->start && (r = keeper->tier->start(keeper)) < 0))
        return r;
    return confine_from_message(&keeper->spec.message, FIELD_KEEPER_FILTER);
}

static void finish(Keeper *keeper) {
    siginfo_t info;

    if (keeper->tier->halt)
        keeper->tier->halt(keeper);
    (void) syscall(SYS_pidfd_send_signal, KEEPER_FD_INIT_PROCESS, SIGKILL, NULL, 0);
    keeper->init = link_free(keeper->init);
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
