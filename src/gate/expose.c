/* Lets programs on the host reach a port of the task. The gate cannot enter the task's network, so for each visit it
 * asks the keeper, who lives there, for a socket. The task is only ever the server: nothing here lets it call out. */

#include <time.h>

#include "base/fd.h"
#include "gate/gate.h"
#include "gate/peer.h"
#include "gate/visitor.h"
#include "wire/addresses.h"

#define EXPOSURES_MAX 64
#define VISITS_MAX 256
#define VISIT_CHUNK (64 * KIB)

static const char *const inner_addresses[] = {TASK_SERVER_ADDRESSES};

struct Exposure {
    TAILQ_ENTRY(Exposure) link;
    Inlet inlet;
    uint16_t port;
    Target outside;
    bool all_users; /* or else the task's owner and root */
};

struct Visit {
    TAILQ_ENTRY(Visit) link;
    Gate *gate;
    const Exposure *exposure;
    Peer visitor, task;
    uint64_t request, started;
    size_t tried;
    size_t preamble; /* of what goes to the task, which is not the visitor's */
    Address address; /* the one being tried */
    bool is_connected;
};

static void visit_free(Visit *visit, bool is_orderly) {
    const Exposure *exposure = visit->exposure;
    Target target = {"localhost", .port = exposure->port};
    Verdict verdict = verdict_new(REASON_ALLOWED, "exposed at %s", target_format(&exposure->outside).text);

    report_connection(&visit->gate->reporter, &(Attempt){.protocol = "expose", .target = &target, .verdict = &verdict},
                      &(Traffic){!visit->is_connected ? "unreachable"
                                 : is_orderly         ? "closed"
                                                      : "reset",
                                 visit->is_connected ? NULL : "nothing in the task took the connection",
                                 visit->visitor.written,
                                 visit->task.written - MIN(visit->task.written, visit->preamble),
                                 now_usec(CLOCK_MONOTONIC) - visit->started});

    (is_orderly ? peer_close : peer_reset)(&visit->visitor);
    (is_orderly ? peer_close : peer_reset)(&visit->task);
    TAILQ_REMOVE(&visit->gate->visits, visit, link);
    visit->gate->visit_count--;
    free(visit);
}

static void try_next(Visit *visit) {
    peer_close(&visit->task);
    visit->task = (Peer){.fd = -1};
    if (visit->tried == ELEMENTSOF(inner_addresses)) {
        visit_free(visit, false);
        return;
    }

    address_parse(inner_addresses[visit->tried++], &visit->address);
    visit->request = ++visit->gate->last_request;
    Draft draft = draft_new(MESSAGE_SOCKET, visit->request);
    draft_number(&draft, FIELD_FAMILY, visit->address.family);
    if (link_send(visit->gate->reporter.keeper, &draft) < 0)
        visit_free(visit, false);
}

static void relay(void *userdata) {
    Visit *visit = userdata;
    Peer *visitor = &visit->visitor, *task = &visit->task;
    bool busy = true;

    if (!visit->is_connected)
        return;
    for (unsigned round = 0; busy && round < PEER_ROUNDS; round++)
        busy = peer_splice(visitor, task, VISIT_CHUNK) + peer_splice(task, visitor, VISIT_CHUNK) > 0;

    bool delivered = peer_pass_end(visitor, task), answered = peer_pass_end(task, visitor);
    if ((delivered && answered) || (visitor->broken && delivered) || (task->broken && answered))
        visit_free(visit, !visitor->broken && !task->broken);
    else if (busy) {
        peer_again(visitor);
        peer_again(task);
    }
}

/* The first event is the outcome of connect(). */
static void on_task(void *userdata) {
    Visit *visit = userdata;

    if (!visit->is_connected && visit->task.broken) {
        try_next(visit);
        return;
    }
    visit->is_connected = true;
    relay(visit);
}

void expose_take_socket(Gate *gate, uint64_t id, int given, uint16_t relay_port) {
    AUTO_CLOSE int fd = given;
    SocketAddress to;
    Visit *visit;

    TAILQ_FOREACH (visit, &gate->visits, link)
        if (visit->request == id && visit->task.fd < 0)
            break;
    if (!visit)
        return;

    visit->preamble = relay_port ? sizeof(uint16_t) : 0;
    buffer_append(&visit->task.out, &(uint16_t){htons(visit->exposure->port)}, visit->preamble);
    socket_tune(fd);
    if (fd < 0 || fd_set_nonblocking(fd) < 0 ||
        (connect(fd, &to.any, address_to_socket(&visit->address, relay_port ?: visit->exposure->port, &to)) < 0 &&
         errno != EINPROGRESS) ||
        peer_open(&visit->task, gate->event, TAKE_FD(fd), on_task, visit) < 0)
        try_next(visit);
}

/* The visitor is no doing of the task's, so a refusal is only recorded. */
static bool is_welcome(Gate *gate, const Exposure *exposure, int fd) {
    Reporter *reporter = &gate->reporter;
    uid_t uid = 0;

    int r = exposure->all_users ? 0 : visitor_uid(fd, &uid);
    if (r >= 0 && (uid == 0 || uid == gate->owner))
        return true;
    if (!report_may_record(reporter, &reporter->connections))
        return false;

    Record record = record_new(AUDIT_CONNECT, "Turned %s away from the exposed port %u.",
                               r < 0 ? "a visitor who could not be identified" : "another user", exposure->port);
    record_text(&record, "CORDON_PROTOCOL", "expose");
    record_text(&record, "CORDON_HOST", "localhost");
    record_number(&record, "CORDON_PORT", exposure->port);
    if (r >= 0)
        record_number(&record, "CORDON_CALLER_UID", uid);
    record_verdict(&record, false, "exposed to the task's owner alone");
    journal_write(reporter->journal, &record);
    return false;
}

static int accept_visit(Gate *gate, int listener, void *userdata) {
    /* Further visitors wait in the socket's queue. */
    if (gate->visit_count == VISITS_MAX)
        return -EBUSY;

    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0)
        return errno == EAGAIN ? 0 : errno == ECONNABORTED ? 1 : -errno;
    if (!is_welcome(gate, userdata, fd))
        return 1;
    Visit *visit = malloc(sizeof(Visit));
    if (!visit)
        return -ENOMEM;

    *visit = (Visit){.gate = gate, .exposure = userdata, .task.fd = -1, .started = now_usec(CLOCK_MONOTONIC)};
    TAILQ_INSERT_TAIL(&gate->visits, visit, link);
    gate->visit_count++;
    if (peer_open(&visit->visitor, gate->event, TAKE_FD(fd), relay, visit) < 0)
        visit_free(visit, false);
    else
        try_next(visit);
    return 1;
}

static int exposure_new(Gate *gate, uint16_t port, uint16_t host_port, bool all_users, Exposure **ret, Error *error) {
    Address loopback = {AF_INET, {127, 0, 0, 1}};
    SocketAddress local;

    if (gate->exposure_count == EXPOSURES_MAX)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "a task can have at most %d exposed ports", EXPOSURES_MAX);
    AUTO_FREE Exposure *exposure = calloc(1, sizeof(Exposure));
    if (!exposure)
        return error_oom(error);

    socklen_t size = address_to_socket(&loopback, host_port, &local);
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &local.any, size) < 0 || listen(fd, SOMAXCONN) < 0 || getsockname(fd, &local.any, &size) < 0)
        return error_errno(error, errno, "cannot listen on the host's 127.0.0.1:%u", host_port);
    socket_tune(fd);

    int r = all_users ? 0 : visitor_probe(fd);
    if (r < 0)
        return error_errno(error, r,
                           "the kernel cannot tell who connects (it needs the module tcp_diag), so a port can be "
                           "exposed only with AllUsers");

    exposure->port = port;
    exposure->all_users = all_users;
    exposure->outside = target_of_address(&loopback, ntohs(local.in.sin_port));
    r = inlet_open(&exposure->inlet, gate, TAKE_FD(fd), accept_visit, exposure);
    if (r < 0)
        return error_errno(error, r, "cannot watch the exposed port");
    TAILQ_INSERT_TAIL(&gate->exposures, exposure, link);
    gate->exposure_count++;
    *ret = TAKE_PTR(exposure);
    return 0;
}

static int find_or_expose(Gate *gate, uint64_t port, uint64_t host_port, bool all_users, Exposure **ret, Error *error) {
    Exposure *exposure;

    if (port == 0 || port > UINT16_MAX || host_port > UINT16_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a port is a number from 1 to 65535");

    TAILQ_FOREACH (exposure, &gate->exposures, link)
        if (exposure->port == port && exposure->all_users == all_users &&
            (host_port == 0 || host_port == exposure->outside.port)) {
            *ret = exposure;
            return 0;
        }
    return exposure_new(gate, (uint16_t) port, (uint16_t) host_port, all_users, ret, error);
}

void expose_request(Gate *gate, const Message *request) {
    Exposure *exposure = NULL;
    Error error;

    if (find_or_expose(gate, message_number(request, FIELD_PORT, 0), message_number(request, FIELD_HOST_PORT, 0),
                       message_number(request, FIELD_ALL_USERS, gate->owner == 0), &exposure, &error) < 0) {
        (void) link_send_error(gate->reporter.keeper, request->id, &error);
        return;
    }

    Draft draft = draft_new(MESSAGE_REPLY, request->id);
    draft_text(&draft, FIELD_ADDRESS, target_format(&exposure->outside).text);
    (void) link_send(gate->reporter.keeper, &draft);
}

void expose_close(Gate *gate) {
    TAILQ_FOREACH_SAFE (visit, &gate->visits, link)
        visit_free(visit, false);
    TAILQ_FOREACH_SAFE (exposure, &gate->exposures, link) {
        TAILQ_REMOVE(&gate->exposures, exposure, link);
        inlet_close(&exposure->inlet);
        free(exposure);
    }
}
