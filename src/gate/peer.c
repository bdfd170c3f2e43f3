#include "gate/peer.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "base/fd.h"

#define EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)
#define KEEPALIVE_SECONDS 60
/* The kernel doubles it. */
#define SHRUNK_BUFFER (96 * KIB)

/* Both are empty between calls. */
static int shared_pipe[2];
static char shared_buffer[PEER_CHUNK_MAX];

int peers_prepare(void) {
    if (pipe2(shared_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    (void) fcntl(shared_pipe[0], F_SETPIPE_SZ, (int) PEER_CHUNK_MAX);
    return 0;
}

void socket_tune(int fd) {
    (void) setsockopt(fd, SOL_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    (void) setsockopt(fd, SOL_TCP, TCP_NOTSENT_LOWAT, &(int){PEER_CHUNK_MAX}, sizeof(int));
    (void) setsockopt(fd, SOL_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    (void) setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

void socket_shrink(int fd) {
    (void) setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){SHRUNK_BUFFER}, sizeof(int));
    (void) setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SHRUNK_BUFFER}, sizeof(int));
}

static void mark_broken(Peer *peer) {
    peer->broken = peer->shut = true;
    buffer_done(&peer->out);
}

static int on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Peer *peer = userdata;

    peer->readable |= events != EPOLLOUT;
    if (events & EPOLLERR)
        mark_broken(peer);
    peer->handler(peer->userdata);
    return 0;
}

int peer_open(Peer *peer, sd_event *event, int fd, PeerHandler *handler, void *userdata) {
    peer->fd = fd;
    peer->handler = handler;
    peer->userdata = userdata;
    return sd_event_add_io(event, &peer->source, fd, EVENTS, on_io, peer);
}

void peer_close(Peer *peer) {
    peer->source = sd_event_source_disable_unref(peer->source);
    peer->fd = fd_close(peer->fd);
    buffer_done(&peer->out);
}

void peer_reset(Peer *peer) {
    if (peer->fd >= 0)
        (void) setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    peer_close(peer);
}

void peer_again(Peer *peer) {
    /* Setting the same events makes epoll look at the socket afresh. */
    if (peer->source)
        (void) sd_event_source_set_io_events(peer->source, EVENTS);
}

static size_t note_read(Peer *peer, ssize_t result) {
    if (result > 0)
        return (size_t) result;
    peer->readable = false;
    if (result < 0 && errno != EAGAIN)
        mark_broken(peer);
    peer->ended = result == 0 || errno != EAGAIN;
    return 0;
}

static size_t note_write(Peer *peer, ssize_t result) {
    if (result < 0 && errno != EAGAIN)
        mark_broken(peer);
    peer->written += (uint64_t) MAX(result, 0);
    return (size_t) MAX(result, 0);
}

size_t peer_read(Peer *peer, size_t limit, const char **ret_data) {
    *ret_data = shared_buffer;
    if (!peer->readable || peer->ended)
        return 0;
    return note_read(peer, recv(peer->fd, shared_buffer, MIN(limit, sizeof(shared_buffer)), 0));
}

size_t peer_peek(Peer *peer, size_t limit, const char **ret_data) {
    *ret_data = shared_buffer;
    return peer->ended ? 0
                       : note_read(peer, recv(peer->fd, shared_buffer, MIN(limit, sizeof(shared_buffer)), MSG_PEEK));
}

bool peer_flush(Peer *peer) {
    if (peer->out.failed)
        mark_broken(peer);
    if (peer->fd < 0)
        return false;

    if (peer->out.size > 0 && !peer->shut) {
        size_t sent = note_write(peer, send(peer->fd, buffer_data(&peer->out), peer->out.size, MSG_NOSIGNAL));
        if (!peer->shut)
            buffer_consume(&peer->out, sent);
    }
    if (peer->out.size == 0 || peer->shut)
        buffer_done(&peer->out);
    return peer->out.size == 0 && !peer->shut;
}

void peer_write(Peer *peer, const char *data, size_t size) {
    size_t sent = size > 0 && peer_flush(peer) ? note_write(peer, send(peer->fd, data, size, MSG_NOSIGNAL)) : 0;

    if (!peer->shut)
        buffer_append(&peer->out, data + sent, size - sent);
}

size_t peer_splice(Peer *from, Peer *to, size_t limit) {
    const char *data;

    if (!peer_flush(to) || !from->readable || from->ended)
        return 0;

    ssize_t taken = splice(from->fd, NULL, shared_pipe[1], NULL, MIN(limit, PEER_CHUNK_MAX), SPLICE_F_NONBLOCK);
    /* splice() stops for good at urgent data, which recv() steps over. So recv() has the last word. */
    if (taken == 0 || (taken < 0 && errno == EAGAIN)) {
        size_t size = peer_read(from, limit, &data);
        peer_write(to, data, size);
        return size;
    }

    size_t size = note_read(from, taken);
    size_t sent = size > 0 ? note_write(to, splice(shared_pipe[0], NULL, to->fd, NULL, size, SPLICE_F_NONBLOCK)) : 0;
    if (sent < size) {
        /* Bytes left in the pipe would go to another connection. */
        if (read(shared_pipe[0], shared_buffer, size - sent) != (ssize_t) (size - sent))
            abort();
        peer_write(to, shared_buffer, size - sent);
    }
    return size;
}

void peer_shut(Peer *peer) {
    if (!peer_flush(peer))
        return;
    (void) shutdown(peer->fd, SHUT_WR);
    peer->shut = true;
}

bool peer_pass_end(const Peer *from, Peer *to) {
    if (from->ended && !from->broken)
        peer_shut(to);
    return to->shut || (from->ended && peer_flush(to));
}
