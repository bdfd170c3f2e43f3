#include "mcp/transport.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/timer.h"
#include "mcp/request.h"

/* With more than this unread by the client, we read no more from it. */
#define BACKLOG_MAX (16 * MIB)
/* A client that has closed only our input may still want the answers, as in a shell's pipeline. */
#define PARTING_USEC (10 * USEC_PER_SEC)

typedef struct Transport {
    Server *server;
    sd_event_source *input, *output, *parting;
    bool input_ended, is_over;
    int output_flags;
} Transport;

static void transport_done(Transport *transport) {
    sd_event_source_disable_unref(transport->input);
    sd_event_source_disable_unref(transport->output);
    sd_event_source_disable_unref(transport->parting);
    if (transport->output_flags >= 0)
        (void) fcntl(STDOUT_FILENO, F_SETFL, transport->output_flags);
}

static int on_parting_over(sd_event_source *source, uint64_t now, void *userdata) {
    Transport *transport = userdata;

    requests_abort(transport->server);
    transport->is_over = true;
    return 0;
}

static int read_input(sd_event_source *source, void *userdata) {
    static char data[64 * KIB];
    Transport *transport = userdata;

    ssize_t n = read(STDIN_FILENO, data, sizeof(data));
    if (n > 0)
        server_feed(transport->server, data, (size_t) n);
    else if (n == 0 || (errno != EAGAIN && errno != EINTR)) {
        server_feed(transport->server, "\n", 1);
        transport->input_ended = true;
        if (timer_set(transport->server->event, &transport->parting, PARTING_USEC, on_parting_over, transport) < 0)
            transport->is_over = true;
    }
    return 0;
}

static int on_input(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    return read_input(source, userdata);
}

static int on_output(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Transport *transport = userdata;

    transport->is_over |= (events & (EPOLLERR | EPOLLHUP)) != 0;
    return 0;
}

static int flush(Buffer *out) {
    while (out->size > 0 && !out->failed) {
        ssize_t n = write(STDOUT_FILENO, buffer_data(out), out->size);
        if (n < 0)
            return errno == EAGAIN ? 0 : -errno;
        buffer_consume(out, (size_t) n);
    }
    return out->failed ? -ENOMEM : 0;
}

/* epoll refuses a file, which is always ready. */
static int listen_to_streams(Transport *transport) {
    sd_event *event = transport->server->event;

    int r = sd_event_add_io(event, &transport->input, STDIN_FILENO, EPOLLIN, on_input, transport);
    if (r == -EPERM && (r = sd_event_add_defer(event, &transport->input, read_input, transport)) >= 0)
        r = sd_event_source_set_priority(transport->input, SD_EVENT_PRIORITY_IDLE);
    if (r >= 0)
        r = sd_event_add_io(event, &transport->output, STDOUT_FILENO, 0, on_output, transport);
    /* A terminal's flags are also the shell's. */
    if (r < 0 || isatty(STDOUT_FILENO))
        return r == -EPERM ? 0 : r;
    transport->output_flags = fcntl(STDOUT_FILENO, F_GETFL);
    return fd_set_nonblocking(STDOUT_FILENO);
}

int transport_run(Server *server, Error *error) {
    AUTO(transport_done) Transport transport = {server, .output_flags = -1};

    int r = listen_to_streams(&transport);
    while (r >= 0 && (r = flush(&server->out)) >= 0) {
        if (transport.is_over || sd_event_get_state(server->event) == SD_EVENT_FINISHED ||
            (transport.input_ended && TAILQ_EMPTY(&server->requests) && server->out.size == 0))
            return 0;

        bool reads = !transport.input_ended && server->out.size < BACKLOG_MAX;
        r = sd_event_source_set_enabled(transport.input, reads ? SD_EVENT_ON : SD_EVENT_OFF);
        if (r >= 0 && transport.output)
            r = sd_event_source_set_io_events(transport.output, server->out.size > 0 ? EPOLLOUT : 0);
        if (r >= 0)
            r = sd_event_run(server->event, UINT64_MAX);
    }
    return r == -EPIPE || r == -ECONNRESET ? 0 : error_errno(error, r, "cannot serve on stdin and stdout");
}
