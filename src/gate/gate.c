#include "gate/gate.h"

#include <linux/sock_diag.h>
#include <signal.h>

#include "base/fd.h"
#include "base/timer.h"
#include "gate/inspection.h"
#include "gate/peer.h"
#include "wire/addresses.h"

#define INLET_BATCH 32
#define INLET_RETRY_USEC (100 * USEC_PER_MSEC)
#define LAST_WORDS_USEC (3 * USEC_PER_SEC)
#define FLUSH_TIMEOUT_USEC (5 * USEC_PER_SEC)

static int inlet_drain(Inlet *inlet, uint64_t limit) {
    int r = 1;

    for (uint64_t i = 0; i < limit && r > 0; i++)
        r = inlet->handler(inlet->gate, inlet->fd, inlet->userdata);
    return r;
}

static int on_inlet_retry(sd_event_source *source, uint64_t now, void *userdata) {
    return sd_event_source_set_enabled(((Inlet *) userdata)->source, SD_EVENT_ON);
}

static int on_inlet(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Inlet *inlet = userdata;

    /* Without descriptors or memory, the work stays in the socket, and would make the loop spin. */
    if (inlet_drain(inlet, INLET_BATCH) < 0 &&
        timer_set(inlet->gate->event, &inlet->retry, INLET_RETRY_USEC, on_inlet_retry, inlet) >= 0)
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
    return 0;
}

int inlet_open(Inlet *inlet, Gate *gate, int fd, InletHandler *handler, void *userdata) {
    *inlet = (Inlet){gate, fd, handler, userdata};

    int r = sd_event_add_io(gate->event, &inlet->source, fd, EPOLLIN, on_inlet, inlet);
    if (r < 0)
        inlet_close(inlet);
    return r;
}

void inlet_close(Inlet *inlet) {
    inlet->source = sd_event_source_disable_unref(inlet->source);
    inlet->retry = sd_event_source_disable_unref(inlet->retry);
    inlet->fd = fd_close(inlet->fd);
}

uint32_t inlet_count_dropped(Inlet *inlet) {
    uint32_t memory[SK_MEMINFO_VARS], before = inlet->dropped;

    if (getsockopt(inlet->fd, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)}) == 0)
        inlet->dropped = memory[SK_MEMINFO_DROPS];
    if (inlet->dropped != before)
        journal_count_lost(inlet->gate->reporter.journal, LOSS_BUFFER, inlet->dropped - before);
    return inlet->dropped - before;
}

Verdict gate_target(Gate *gate, const Address *address, uint16_t port, Target *ret) {
    if (names_target(&gate->names, address, port, ret))
        return (Verdict){.reason = REASON_ALLOWED};
    return verdict_new(REASON_ADDRESS_GUARD, "the address stands for no name that this task has looked up lately");
}

static int accept_from_task(Gate *gate, int listener, void *userdata) {
    SocketAddress local = {0}, sender = {0};
    uint16_t port;

    AUTO_CLOSE int fd = accept4(listener, &sender.any, &(socklen_t){sizeof(sender)}, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN ? 0 : errno == ECONNABORTED ? 1 : -errno;

    /* The socket is transparent: its own address is where the task wanted to go. */
    if (getsockname(fd, &local.any, &(socklen_t){sizeof(local)}) < 0)
        return 1;
    Address address = address_from_socket(&local, &port);
    AddressText text = address_format(&address);

    /* Only without the ruleset can a task connect to the listener itself. */
    if (streq(text.text, TASK_IPV4) || streq(text.text, TASK_IPV6))
        return 1;

    Origin origin = origins_find(gate->origins, IPPROTO_TCP, ntohs(sender.in.sin_port));
    if (port == DNS_PORT)
        nameserver_accept(gate, TAKE_FD(fd), &address, origin);
    else
        connection_accept(gate, TAKE_FD(fd), &address, port, origin);
    return 1;
}

int gate_add_listener(Gate *gate, int fd, Error *error) {
    int family = 0, type = 0;

    if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof(int)}) < 0 ||
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(int)}) < 0) {
        fd_close(fd);
        return error_errno(error, errno, "cannot identify a listener");
    }
    if (type == SOCK_STREAM && family != AF_UNIX)
        socket_tune(fd);
    gate->has_ipv6 |= family == AF_INET6;

    InletHandler *handler = family == AF_NETLINK ? packets_receive
                            : family == AF_UNIX  ? inspection_accept_control
                            : type == SOCK_DGRAM ? nameserver_receive
                                                 : accept_from_task;
    Inlet *inlet = &gate->inlets[gate->inlet_count];
    int r = fd_set_nonblocking(fd);
    if (r < 0)
        fd_close(fd);
    else
        r = inlet_open(inlet, gate, fd, handler, inlet);
    if (r >= 0 && gate->is_standby && family != AF_UNIX)
        r = sd_event_source_set_enabled(inlet->source, SD_EVENT_OFF);
    if (r < 0)
        return error_errno(error, r, "cannot watch a listener");
    gate->inlet_count++;
    return 0;
}

/* Handles all that the task has done so far. The bound is more than a socket holds, and is for a task that goes on. */
static void catch_up(Gate *gate) {
    for (unsigned i = 0; i < gate->inlet_count; i++)
        (void) inlet_drain(&gate->inlets[i], gate->limits.of[LIMIT_OPEN_CONNECTIONS] + 8192);
    connections_catch_up(gate);
    inspection_catch_up(gate);
}

/* From the usher, and only once: later the keeper writes here, and it shares a user with the task. */
static int take_claim(Gate *gate, const Message *spec) {
    int r = journal_identify(gate->reporter.journal, "cordon-gate", spec);

    gate->is_standby = false;
    gate->limits = limits_from_message(spec);
    if (r >= 0 && !egress_needs_inspection(spec)) {
        egress_done(&gate->egress);
        gate->egress = (Egress){0};
        r = egress_from_message(spec, &gate->egress, &(Error){0});
    }
    for (unsigned i = 0; i < gate->inlet_count && r >= 0; i++)
        r = sd_event_source_set_enabled(gate->inlets[i].source, SD_EVENT_ON);
    return r;
}

static int on_message(Link *link, const Message *message, void *userdata) {
    Gate *gate = userdata;
    Error error;

    if (gate->is_standby)
        return message->type == MESSAGE_SPEC ? take_claim(gate, message) : -EBADMSG;

    switch (message->type) {
    case MESSAGE_SYNC:
        catch_up(gate);
        report_synced(&gate->reporter, message->id);
        return 0;
    case MESSAGE_EXPOSE:
        expose_request(gate, message);
        return 0;
    case MESSAGE_REPLY:
    case MESSAGE_ERROR:
        expose_take_socket(gate, message->id, TAKE_FD(link_stream(link)->fds[0]),
                           (uint16_t) message_number(message, FIELD_PORT, 0));
        return 0;
    default:
        error_format(&error, ERROR_FAILED, "the gate does not know this request");
        return link_send_error(link, message->id, &error);
    }
}

static void on_close(Link *link, int code, void *userdata) {
    ((Gate *) userdata)->task_ended = true;
}

static int on_terminate(sd_event_source *source, const struct signalfd_siginfo *info, void *userdata) {
    ((Gate *) userdata)->terminated = true;
    return 0;
}

int gate_init(Gate *gate, const Message *spec, Error *error) {
    *gate = (Gate){.limits = limits_from_message(spec), .owner = (uid_t) message_number(spec, FIELD_OWNER_UID, 0)};
    gate->is_standby = message_value(spec, FIELD_STANDBY).data;
    TAILQ_INIT(&gate->connections);
    TAILQ_INIT(&gate->dns_clients);
    TAILQ_INIT(&gate->exposures);
    TAILQ_INIT(&gate->visits);

    int r = egress_from_message(spec, &gate->egress, error);
    if (r < 0)
        return r;
    if ((r = sd_event_new(&gate->event)) < 0 ||
        (r = sd_event_add_signal(gate->event, NULL, SIGTERM | SD_EVENT_SIGNAL_PROCMASK, on_terminate, gate)) < 0 ||
        (r = journal_new(JOURNAL_SOCKET, "cordon-gate", spec, gate->event, &gate->reporter.journal)) < 0 ||
        (r = resolver_new(gate->event, &gate->resolver)) < 0 || (r = peers_prepare()) < 0)
        return error_errno(error, r, "cannot set the gate up");
    report_guard(&gate->reporter, spec);
    return inspection_init(gate, spec, error);
}

/* sd_event_loop() would leave a loop that takes no more sources, and the last connections still need some. */
static int serve(Gate *gate) {
    int r = 0;

    while (r >= 0 && !gate->task_ended && !gate->terminated)
        r = sd_event_run(gate->event, UINT64_MAX);
    return MIN(r, 0);
}

/* To the task, connect() and write() succeeded at once, so a command that sends and exits is ahead of us. */
static void send_last_words(Gate *gate) {
    uint64_t now = now_usec(CLOCK_MONOTONIC), deadline = now + LAST_WORDS_USEC;

    while (!gate->terminated && connections_have_unsent(gate) && now < deadline &&
           sd_event_run(gate->event, deadline - now) >= 0)
        now = now_usec(CLOCK_MONOTONIC);
}

int gate_run(Gate *gate, Stream keeper) {
    int r = link_new(gate->event, keeper, on_message, on_close, gate, &gate->reporter.keeper);
    if (r < 0)
        return r;
    r = serve(gate);

    /* A task's last attempts may still be waiting, and are owed their records. */
    catch_up(gate);
    send_last_words(gate);
    while (gate->inlet_count > 0)
        inlet_close(&gate->inlets[--gate->inlet_count]);
    connections_close(gate);
    inspection_close(gate);
    nameserver_close(gate);
    expose_close(gate);

    uint64_t lost = journal_flush(gate->reporter.journal, FLUSH_TIMEOUT_USEC);
    /* Without this, the keeper takes our end for a crash. */
    AUTO(draft_done) Draft farewell = draft_new(MESSAGE_CLOSE, 0);
    draft_number(&farewell, FIELD_OMITTED, lost);
    /* Past the Link, which sends nothing once the keeper has shut its half. */
    if (stream_queue(link_stream(gate->reporter.keeper), &farewell, NULL, 0) >= 0)
        (void) stream_flush(link_stream(gate->reporter.keeper));
    if (lost > 0)
        log_warning("%llu records were lost, because the journal did not take them", (unsigned long long) lost);
    return r;
}
