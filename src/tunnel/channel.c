#include "tunnel/channel.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

typedef union Rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(CHANNEL_FDS_MAX * sizeof(int))];
} Rights;

Channel *channel_new(uint32_t id, int fd, Direction direction, bool is_bus) {
    /* One that is only read may be shared, as a caller's stdin is. It is read once after each poll. */
    Channel *channel = direction == DIRECTION_WRITE && fd_set_nonblocking(fd) < 0 ? NULL : malloc(sizeof(Channel));
    if (!channel) {
        fd_close(fd);
        return NULL;
    }
    *channel = (Channel){id,
                         fd,
                         .is_socket = direction == DIRECTION_BOTH,
                         .is_bus = is_bus,
                         .reading = direction & DIRECTION_READ,
                         .credit = TUNNEL_WINDOW,
                         .writing = direction & DIRECTION_WRITE};
    return channel;
}

Channel *channel_free(Channel *channel) {
    if (!channel)
        return NULL;
    channel->is_socket = false;
    channel_stop_writing(channel);
    fd_close(channel->fd);
    free(channel);
    return NULL;
}

Direction direction_of(int fd) {
    struct stat status;

    if (fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode))
        return DIRECTION_BOTH;
    return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY ? DIRECTION_WRITE : DIRECTION_READ;
}

int direction_make_pair(Direction direction, int fds[2]) {
    int ends[2];

    if ((direction == DIRECTION_BOTH ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                                     : pipe2(ends, O_CLOEXEC)) < 0)
        return -errno;
    fds[0] = ends[direction == DIRECTION_WRITE];
    fds[1] = ends[direction != DIRECTION_WRITE];
    return 0;
}

/* A message begins with its byte order and its type. No line of the authentication before the first one does. */
static bool is_in_line(const Channel *channel) {
    const uint8_t *head = channel->head;

    return channel->head_size >= 2 && !((head[0] == 'l' || head[0] == 'B') && head[1] < ' ');
}

static uint64_t head_number(const Channel *channel, size_t offset) {
    uint32_t value;

    memcpy(&value, channel->head + offset, sizeof(value));
    return channel->head[0] == 'l' ? le32toh(value) : be32toh(value);
}

static size_t bus_wanted(const Channel *channel) {
    if (channel->rest > 0)
        return channel->rest;
    if (is_in_line(channel))
        return 1;
    return (channel->head_size < 2 ? 2 : BUS_HEADER_SIZE) - channel->head_size;
}

static void bus_advance(Channel *channel, const char *data, size_t size) {
    if (channel->rest > 0)
        channel->rest -= size;
    else if (is_in_line(channel))
        channel->head_size = data[0] == '\n' ? 0 : channel->head_size;
    else {
        memcpy(channel->head + channel->head_size, data, size);
        channel->head_size += size;
        if (channel->head_size < BUS_HEADER_SIZE)
            return;
        /* The header's fields, padded, and the body. */
        channel->rest = (head_number(channel, 12) + 7) / 8 * 8 + head_number(channel, 4);
        channel->head_size = 0;
    }
}

ssize_t channel_read(Channel *channel, char *data, size_t size, int fds[CHANNEL_FDS_MAX], size_t *ret_fd_count) {
    Rights rights = {0};
    struct iovec vector = {data, channel->is_bus ? MIN(size, bus_wanted(channel)) : size};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = channel->is_bus ? sizeof(rights) : 0};

    *ret_fd_count = 0;
    ssize_t n = channel->is_socket ? recvmsg(channel->fd, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)
                                   : read(channel->fd, data, size);
    if (n <= 0 || !channel->is_bus)
        return n < 0 ? -errno : n;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        *ret_fd_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, CMSG_DATA(header), *ret_fd_count * sizeof(int));
    }
    bus_advance(channel, data, (size_t) n);
    return n;
}

int channel_attach(Channel *channel, int fd) {
    if (channel->mark_count == CHANNEL_MARKS_MAX) {
        fd_close(fd);
        return -EPROTO;
    }
    channel->marks[channel->mark_count].position = channel->written + channel->out.size;
    channel->marks[channel->mark_count++].fd = fd;
    return 0;
}

static void drop_marks(Channel *channel, size_t count) {
    for (size_t i = 0; i < count; i++)
        fd_close(channel->marks[i].fd);
    channel->mark_count -= count;
    memmove(channel->marks, channel->marks + count, channel->mark_count * sizeof(channel->marks[0]));
}

/* Descriptors go with a single byte: some readers give them to the first message of what they read, and some to the
 * last. */
static ssize_t send_some(Channel *channel) {
    Rights rights = {0};
    struct iovec vector = {(void *) buffer_data(&channel->out), channel->out.size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    size_t count = 0;

    for (; count < MIN(channel->mark_count, CHANNEL_FDS_MAX) && channel->marks[count].position <= channel->written;
         count++)
        memcpy(rights.room + CMSG_LEN(count * sizeof(int)), &channel->marks[count].fd, sizeof(int));
    if (count > 0) {
        rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        rights.header.cmsg_level = SOL_SOCKET;
        rights.header.cmsg_type = SCM_RIGHTS;
        message.msg_control = &rights;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        vector.iov_len = 1;
    } else if (channel->mark_count > 0)
        vector.iov_len = MIN(vector.iov_len, channel->marks[0].position - channel->written);

    ssize_t n = sendmsg(channel->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n > 0)
        drop_marks(channel, count);
    return n;
}

int channel_flush(Channel *channel) {
    while (channel->out.size > 0) {
        ssize_t n =
            channel->is_socket ? send_some(channel) : write(channel->fd, buffer_data(&channel->out), channel->out.size);
        if (n < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : -errno;
        buffer_consume(&channel->out, (size_t) n);
        channel->written += (size_t) n;
        channel->owed += (uint32_t) n;
    }
    return 0;
}

void channel_stop_reading(Channel *channel) {
    if (channel->reading && channel->is_socket)
        shutdown(channel->fd, SHUT_RD);
    channel->reading = false;
}

void channel_stop_writing(Channel *channel) {
    if (channel->writing && channel->is_socket)
        shutdown(channel->fd, SHUT_WR);
    channel->writing = false;
    drop_marks(channel, channel->mark_count);
    buffer_done(&channel->out);
}
