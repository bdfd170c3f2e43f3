#include "init/outlet.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/relay.h"

typedef struct Outlet {
    uint64_t handle; /* 0 if it is free */
    int stream, to;
    int *from; /* the job's, until it exits */
    Relay relay;
    Buffer rest; /* from then on */
} Outlet;

static Outlet outlets[OUTLETS_MAX];

static void tell(Stream *keeper, MessageType type, uint64_t handle, int stream, bool refused) {
    Draft draft = draft_new(type, handle);

    draft_number(&draft, FIELD_STREAM, (uint64_t) stream);
    draft_number(&draft, FIELD_CLOSE, refused);
    job_send(keeper, &draft);
}

void outlet_open(Job *job, const Message *request, Stream *keeper) {
    int stream = message_number(request, FIELD_STREAM, 0) == 2 ? 2 : 1;
    Outlet *outlet = outlets;

    while (outlet < outlets + OUTLETS_MAX && outlet->handle != 0)
        outlet++;

    bool taken = outlet < outlets + OUTLETS_MAX && keeper->fds[0] >= 0 && !job->terminal && job->fds[stream] >= 0 &&
                 relay_open(&outlet->relay, job->fds[stream]) >= 0;
    if (taken)
        *outlet = (Outlet){job->handle, stream, TAKE_FD(keeper->fds[0]), &job->fds[stream], outlet->relay};
    tell(keeper, MESSAGE_OUTLET, job->handle, stream, !taken);
}

bool outlet_has(const Job *job, int stream) {
    for (const Outlet *outlet = outlets; outlet < outlets + OUTLETS_MAX; outlet++)
        if (outlet->from == &job->fds[stream])
            return true;
    return false;
}

void outlets_leave(const Job *job) {
    for (Outlet *outlet = outlets; outlet < outlets + OUTLETS_MAX; outlet++)
        /* Output must not go missing unnoticed. */
        if (outlet->handle == job->handle &&
            relay_take_rest(&outlet->relay, *TAKE_PTR(outlet->from), &outlet->rest) < 0)
            _exit(EXIT_FAILURE);
}

void outlets_interest(struct pollfd waits[static OUTLETS_MAX]) {
    for (size_t i = 0; i < OUTLETS_MAX; i++) {
        const Outlet *outlet = &outlets[i];

        waits[i] = outlet->from && outlet->relay.held == 0 ? (struct pollfd){*outlet->from, POLLIN}
                                                           : (struct pollfd){outlet->handle ? outlet->to : -1, POLLOUT};
    }
}

/* Returns whether there may be more. */
static bool transfer(Outlet *outlet) {
    ssize_t n = 1;

    if (!outlet->from) {
        n = write(outlet->to, buffer_data(&outlet->rest), outlet->rest.size);
        buffer_consume(&outlet->rest, (size_t) MAX(n, 0));
        return n < 0 ? errno == EAGAIN : outlet->rest.size > 0;
    }
    if (outlet->relay.held == 0)
        n = relay_fill(&outlet->relay, *outlet->from);
    if (n > 0)
        n = relay_drain(&outlet->relay, outlet->to);
    return n > 0 || (n < 0 && errno == EAGAIN);
}

void outlets_transfer(const struct pollfd waits[static OUTLETS_MAX], Stream *keeper) {
    for (size_t i = 0; i < OUTLETS_MAX; i++) {
        Outlet *outlet = &outlets[i];

        if (!waits[i].revents || transfer(outlet))
            continue;
        /* If the reader has left, this is how the command gets its SIGPIPE. */
        if (outlet->from)
            closep(outlet->from);
        fd_close(outlet->to);
        relay_done(&outlet->relay);
        buffer_done(&outlet->rest);
        tell(keeper, MESSAGE_CLOSE, outlet->handle, outlet->stream, false);
        *outlet = (Outlet){0};
    }
}
