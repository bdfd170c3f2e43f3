#include "keeper/sandbox.h"

#include <sys/socket.h>
#include <time.h>

#include "base/fd.h"
#include "base/timer.h"
#include "keeper/init.h"
#include "keeper/witness.h"

/* More than the socket can hold, so one look sees all that came before it. */
#define MESSAGES_PER_LOOK 4096
#define KILL_PATIENCE_USEC (60 * USEC_PER_SEC)
/* The trace ends when gVisor's kernel does, and then runsc has this long to exit, which tells more of the cause. */
#define EXIT_PATIENCE_USEC (5 * USEC_PER_SEC)
/* The answer to runsc's first message: version 1 of the trace. */
#define HANDSHAKE "\x08\x01"

static struct {
    Census census;
    sd_event_source *source, *failure;
    int trace;
    bool is_greeted, is_broken;
} sandbox = {.trace = -1};

const Census *sandbox_census(void) {
    return &sandbox.census;
}

bool sandbox_is_traced(void) {
    return sandbox.trace >= 0 && sandbox.is_greeted && !sandbox.is_broken;
}

static bool belongs(const Member *member, const Group *group) {
    return !group || member->handle == (uint32_t) group->handle;
}

uint64_t sandbox_threads(const Group *group, bool with_doomed) {
    const Member *members = sandbox.census.members;
    uint64_t threads = 0;

    for (size_t i = 0; i < sandbox.census.count; i++)
        if (belongs(&members[i], group) && (with_doomed || !members[i].doomed_at))
            threads += members[i].threads;
    return threads;
}

static void tell_init(Keeper *keeper) {
    AUTO(buffer_done) Buffer pids = {0};
    Member *members = sandbox.census.members;

    for (size_t i = 0; i < sandbox.census.count; i++)
        if (members[i].doomed_at && !members[i].is_told) {
            members[i].is_told = true;
            buffer_append(&pids, &members[i].pid, sizeof(members[i].pid));
        }
    if (pids.size == 0)
        return;

    Draft draft = draft_new(MESSAGE_KILL, 0);
    draft_bytes(&draft, FIELD_DATA, buffer_data(&pids), pids.size);
    (void) link_send(init_link(keeper, OPERATION_COMMAND), &draft);
}

void sandbox_kill(Keeper *keeper, const Group *group) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    sandbox_look(keeper);
    for (size_t i = 0; i < sandbox.census.count; i++) {
        Member *member = &sandbox.census.members[i];

        if (belongs(member, group) && !member->doomed_at)
            member->doomed_at = now;
    }
    tell_init(keeper);
}

bool sandbox_is_disobeying(bool is_still) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    for (size_t i = 0; i < sandbox.census.count; i++) {
        Member *member = &sandbox.census.members[i];

        if (member->doomed_at && is_still)
            member->doomed_at = now;
        if (member->doomed_at && now - member->doomed_at > KILL_PATIENCE_USEC)
            return true;
    }
    return false;
}

/* From the event loop, since whoever looked may be in the middle of a job. */
static int on_broken(sd_event_source *source, uint64_t now, void *userdata) {
    Keeper *keeper = userdata;

    if (keeper->ledger.state != TASK_ENDED)
        keeper_fail(keeper, "the trace of gVisor's kernel could not be followed");
    return 0;
}

static int take(const void *message, size_t size) {
    if (sandbox.is_greeted)
        return size > TRACE_MESSAGE_MAX ? -EMSGSIZE : census_take(&sandbox.census, message, size);
    sandbox.is_greeted = true;
    return fd_write_all(sandbox.trace, HANDSHAKE, strlen(HANDSHAKE));
}

void sandbox_look(Keeper *keeper) {
    static char message[TRACE_MESSAGE_MAX + 1];

    for (int i = 0; i < MESSAGES_PER_LOOK && sandbox.trace >= 0; i++) {
        ssize_t n = recvmsg(sandbox.trace,
                            &(struct msghdr){.msg_iov = &(struct iovec){message, sizeof(message)}, .msg_iovlen = 1}, 0);
        if (n < 0 && errno == EAGAIN)
            break;

        /* A message that is too large for us would be an exec's, and its return counts it as lost. */
        int r = n > 0 ? take(message, (size_t) n) : 0;
        if (r < 0 && r != -EMSGSIZE && !sandbox.is_broken) {
            sandbox.is_broken = true;
            (void) timer_set(keeper->event, &sandbox.failure, 0, on_broken, keeper);
        }
        if (n <= 0) {
            sandbox.source = sd_event_source_disable_unref(sandbox.source);
            closep(&sandbox.trace);
            census_done(&sandbox.census);
            if (!sandbox.is_broken)
                (void) timer_set(keeper->event, &sandbox.failure, EXIT_PATIENCE_USEC, on_broken, keeper);
        }
    }
    witness_lose(keeper, LOSS_SANDBOX, sandbox.census.lost);
    sandbox.census.lost = 0;
    tell_init(keeper);
}

static int on_trace(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    witness_look(userdata);
    return 0;
}

/* runsc connects once, before it starts the sandbox. Nobody else gets to. */
static int on_connection(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Keeper *keeper = userdata;

    sandbox.trace = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    sandbox.source = sd_event_source_disable_unref(sandbox.source);
    fd_close(fd);
    if (sandbox.trace < 0 ||
        sd_event_add_io(keeper->event, &sandbox.source, sandbox.trace, EPOLLIN, on_trace, keeper) < 0)
        return on_broken(NULL, 0, keeper);
    return 0;
}

static void on_seen(Seen *seen, void *userdata) {
    witness_record(userdata, seen);
}

int sandbox_start(Keeper *keeper) {
    sandbox.census = (Census){on_seen, keeper};
    return sd_event_add_io(keeper->event, &sandbox.source, KEEPER_FD_RUNTIME_TRACE, EPOLLIN, on_connection, keeper);
}
