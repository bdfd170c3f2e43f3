#include "tunnel/tunnel.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/fd.h"
#include "tunnel/channel.h"

/* "cdn" and the version. */
#define GREETING UINT32_C(0x016e6463)
#define CHUNK_SIZE (64 * KIB)
/* Above this, no channel is read, so that a call does not queue behind much of a stream. */
#define SENDING_ENOUGH (256 * KIB)
/* Only an end that sends and does not read gets us here. */
#define SENDING_MAX (16 * MIB)

/* The values cross the tunnel. */
typedef enum FrameType {
    FRAME_CONNECT, /* a new channel, to the bus */
    FRAME_DATA,    /* `value` bytes follow */
    FRAME_CREDIT,  /* `value` more may be sent */
    FRAME_END,     /* no more will be sent */
    FRAME_STOP,    /* no more can be taken */
    FRAME_OPEN,    /* plus a Direction: a new channel, whose descriptor goes with the next byte of channel `value` */
} FrameType;

/* Little-endian. The serving end begins with {GREETING, 0, its UID}. */
typedef struct Frame {
    uint32_t type, id, value;
} Frame;

static void put(Tunnel *tunnel, uint32_t type, uint32_t id, uint32_t value) {
    buffer_append(&tunnel->sending, &(Frame){htole32(type), htole32(id), htole32(value)}, sizeof(Frame));
}

Tunnel tunnel_new(int input, int output, const char *bus_path) {
    /* The serving end's channels have odd numbers. */
    Tunnel tunnel = {input, output, bus_path, .is_greeted = bus_path, .last_id = bus_path != NULL};

    if (bus_path)
        put(&tunnel, GREETING, 0, geteuid());
    return tunnel;
}

void tunnel_done(Tunnel *tunnel) {
    for (size_t i = 0; i < TUNNEL_CHANNELS_MAX; i++)
        tunnel->channels[i] = channel_free(tunnel->channels[i]);
    buffer_done(&tunnel->received);
    buffer_done(&tunnel->sending);
}

static Channel *find(const Tunnel *tunnel, uint32_t id) {
    for (size_t i = 0; i < TUNNEL_CHANNELS_MAX; i++)
        if (tunnel->channels[i] && tunnel->channels[i]->id == id)
            return tunnel->channels[i];
    return NULL;
}

static int add(Tunnel *tunnel, Channel *channel) {
    for (size_t i = 0; channel && i < TUNNEL_CHANNELS_MAX; i++)
        if (!tunnel->channels[i]) {
            tunnel->channels[i] = channel;
            return 0;
        }
    int r = channel ? -EMFILE : -ENOMEM;
    channel_free(channel);
    return r;
}

int tunnel_connect(Tunnel *tunnel, int fd) {
    put(tunnel, FRAME_CONNECT, tunnel->last_id += 2, 0);
    return add(tunnel, channel_new(tunnel->last_id, fd, DIRECTION_BOTH, true));
}

static int take_connect(Tunnel *tunnel, const Frame *frame) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", tunnel->bus_path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *) &address, sizeof(address)) < 0)
        return errno == ECONNRESET ? -EIO : -errno;
    return add(tunnel, channel_new(frame->id, TAKE_FD(fd), DIRECTION_BOTH, true));
}

static int take_open(Tunnel *tunnel, const Frame *frame) {
    static const Direction opposite[] = {0, DIRECTION_WRITE, DIRECTION_READ, DIRECTION_BOTH};
    Direction direction = (Direction) (frame->type - FRAME_OPEN);
    Channel *carrier = find(tunnel, frame->value);
    int fds[2];

    if (carrier && !carrier->is_bus)
        return -EPROTO;
    int r = direction_make_pair(direction, fds);
    if (r < 0)
        return r;

    /* If its connection has gone meanwhile, the channel ends as when its descriptor is closed. */
    AUTO_CLOSE int theirs = fds[0];
    r = add(tunnel, channel_new(frame->id, fds[1], opposite[direction], false));
    return r >= 0 && carrier && carrier->writing ? channel_attach(carrier, TAKE_FD(theirs)) : r;
}

static int take_frame(Tunnel *tunnel, const Frame *frame, const char *data) {
    bool is_new = frame->id % 2 != tunnel->last_id % 2;
    Channel *channel = find(tunnel, frame->id);

    if (frame->type == FRAME_CONNECT)
        return tunnel->bus_path && is_new && !channel ? take_connect(tunnel, frame) : -EPROTO;
    if (frame->type > FRAME_OPEN && frame->type <= FRAME_OPEN + DIRECTION_BOTH)
        return is_new && !channel ? take_open(tunnel, frame) : -EPROTO;
    if (frame->type >= FRAME_OPEN)
        return -EPROTO;
    /* What was under way when this end closed it. */
    if (!channel)
        return 0;

    if (frame->type == FRAME_DATA && channel->writing) {
        if (channel->ending || channel->out.size + channel->owed + frame->value > TUNNEL_WINDOW)
            return -EPROTO;
        buffer_append(&channel->out, data, frame->value);
    } else if (frame->type == FRAME_CREDIT) {
        if (frame->value > TUNNEL_WINDOW - channel->credit)
            return -EPROTO;
        channel->credit += frame->value;
    } else if (frame->type == FRAME_END)
        channel->ending = true;
    else if (frame->type == FRAME_STOP)
        channel_stop_reading(channel);
    return channel->out.failed ? -ENOMEM : 0;
}

int tunnel_digest(Tunnel *tunnel) {
    Buffer *received = &tunnel->received;
    Frame frame;

    while (received->size >= sizeof(frame)) {
        memcpy(&frame, buffer_data(received), sizeof(frame));
        frame = (Frame){le32toh(frame.type), le32toh(frame.id), le32toh(frame.value)};
        if (!tunnel->is_greeted && (frame.type != GREETING || frame.id != 0))
            return -EPROTONOSUPPORT;

        size_t size = frame.type == FRAME_DATA ? frame.value : 0;
        if (size > CHUNK_SIZE)
            return -EPROTO;
        if (received->size < sizeof(frame) + size)
            break;

        int r = tunnel->is_greeted ? take_frame(tunnel, &frame, buffer_data(received) + sizeof(frame)) : 0;
        if (r < 0)
            return r;
        tunnel->uid = tunnel->is_greeted ? tunnel->uid : frame.value;
        tunnel->is_greeted = true;
        buffer_consume(received, sizeof(frame) + size);
    }
    return 0;
}

/* Returns 1 if there may be more. */
static int forward(Tunnel *tunnel, Channel *channel) {
    char data[CHUNK_SIZE];
    int fds[CHANNEL_FDS_MAX], r = 0;
    size_t fd_count;

    ssize_t n = channel_read(channel, data, MIN(sizeof(data), channel->credit), fds, &fd_count);
    if (n == -EAGAIN || n == -EINTR)
        return 0;
    if (n <= 0) {
        channel->reading = false;
        put(tunnel, FRAME_END, channel->id, 0);
        return 0;
    }

    for (size_t i = 0; i < fd_count; i++) {
        Direction direction = direction_of(fds[i]);

        put(tunnel, (uint32_t) FRAME_OPEN + direction, tunnel->last_id += 2, channel->id);
        r = add(tunnel, channel_new(tunnel->last_id, fds[i], direction, false)) ?: r;
    }
    put(tunnel, FRAME_DATA, channel->id, (uint32_t) n);
    buffer_append(&tunnel->sending, data, (size_t) n);
    channel->credit -= (uint32_t) n;
    return r < 0 ? r : channel->is_socket;
}

static void deliver(Tunnel *tunnel, Channel *channel, bool is_broken) {
    if (is_broken || channel_flush(channel) < 0) {
        channel_stop_writing(channel);
        put(tunnel, FRAME_STOP, channel->id, 0);
    } else if (channel->ending && channel->out.size == 0)
        channel_stop_writing(channel);
    else if (channel->owed >= TUNNEL_WINDOW / 4) {
        put(tunnel, FRAME_CREDIT, channel->id, channel->owed);
        channel->owed = 0;
    }
}

static bool may_read(const Channel *channel) {
    return channel && channel->reading && channel->credit > 0;
}

static struct pollfd interest(const Tunnel *tunnel, const Channel *channel) {
    bool reads = may_read(channel) && tunnel->sending.size < SENDING_ENOUGH;

    /* One that is written to is always watched, since its reader's leaving must reach the other end. */
    if (!reads && !(channel && channel->writing))
        return (struct pollfd){-1};
    return (struct pollfd){channel->fd, (short) ((reads ? POLLIN : 0) | (channel->out.size > 0 ? POLLOUT : 0))};
}

static int serve(Tunnel *tunnel, Channel **slot, const struct pollfd *polled) {
    Channel *channel = *slot;
    int r = (polled->events & POLLIN) && (polled->revents & ~POLLOUT);

    for (uint32_t before = channel->credit; r > 0 && may_read(channel) && before - channel->credit < CHUNK_SIZE;)
        r = forward(tunnel, channel);
    if (channel->writing)
        deliver(tunnel, channel, polled->revents & (POLLERR | POLLHUP));
    if (!channel->reading && !channel->writing)
        *slot = channel_free(channel);
    return MIN(r, 0);
}

static int send_frames(Tunnel *tunnel) {
    Buffer *sending = &tunnel->sending;

    ssize_t n = sending->size > 0 ? write(tunnel->output, buffer_data(sending), sending->size) : 0;
    if (n < 0 && errno != EAGAIN && errno != EINTR)
        return errno == EPIPE ? -ECONNRESET : -errno;
    buffer_consume(sending, (size_t) MAX(n, 0));
    return sending->failed ? -ENOMEM : sending->size > SENDING_MAX ? -EPROTO : 0;
}

int tunnel_step(Tunnel *tunnel, int other, int timeout_msec) {
    struct pollfd fds[3 + TUNNEL_CHANNELS_MAX] = {
        {other, POLLIN}, {tunnel->input, POLLIN}, {tunnel->sending.size > 0 ? tunnel->output : -1, POLLOUT}};
    int r = 0;

    for (size_t i = 0; i < TUNNEL_CHANNELS_MAX; i++)
        fds[3 + i] = interest(tunnel, tunnel->channels[i]);
    if (poll(fds, ELEMENTSOF(fds), timeout_msec) < 0 && errno != EINTR)
        return -errno;

    /* A channel that this adds has an empty place in `fds`. */
    ssize_t n = fds[1].revents ? fd_read_some(tunnel->input, &tunnel->received, SENDING_ENOUGH) : -EAGAIN;
    if (n != -EAGAIN)
        r = n > 0 ? tunnel_digest(tunnel) : n == 0 ? -ECONNRESET : (int) n;
    for (size_t i = 0; i < TUNNEL_CHANNELS_MAX && r >= 0; i++)
        if (tunnel->channels[i])
            r = serve(tunnel, &tunnel->channels[i], &fds[3 + i]);
    return r < 0 ? r : send_frames(tunnel) ?: fds[0].revents != 0;
}

bool tunnel_is_quiet(const Tunnel *tunnel) {
    for (size_t i = 0; i < TUNNEL_CHANNELS_MAX; i++)
        if (tunnel->channels[i] && tunnel->channels[i]->is_bus && tunnel->channels[i]->reading)
            return false;
    return tunnel->sending.size == 0;
}
