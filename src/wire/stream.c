#include "wire/stream.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/quantity.h"

/* Descriptors travel with or ahead of their message, this many at a time, and wait in a queue of their own. */
#define FDS_BATCH 64
#define FDS_QUEUED_MAX 1024

typedef union Control {
    struct cmsghdr header;
    char space[CMSG_SPACE(FDS_BATCH * sizeof(int))];
} Control;

static int pop_fd(Buffer *queue) {
    int fd = -1;

    if (queue->size >= sizeof(fd)) {
        memcpy(&fd, buffer_data(queue), sizeof(fd));
        buffer_consume(queue, sizeof(fd));
    }
    return fd;
}

static void drop_current(Stream *stream) {
    buffer_consume(&stream->in, stream->current_size);
    stream->current_size = 0;
    for (size_t i = 0; i < MESSAGE_FDS_MAX; i++)
        closep(&stream->fds[i]);
}

Stream stream_new(int fd, size_t limit, bool takes_fds) {
    Stream stream = {.fd = fd, .limit = limit, .takes_fds = takes_fds};

    for (size_t i = 0; i < MESSAGE_FDS_MAX; i++)
        stream.fds[i] = -1;
    return stream;
}

void stream_done(Stream *stream) {
    drop_current(stream);
    while (stream->in_fds.size > 0)
        fd_close(pop_fd(&stream->in_fds));
    while (stream->out_fds.size > 0)
        fd_close(pop_fd(&stream->out_fds));
    buffer_done(&stream->in);
    buffer_done(&stream->out);
    buffer_done(&stream->in_fds);
    buffer_done(&stream->out_fds);
    closep(&stream->fd);
}

int stream_queue(Stream *stream, Draft *draft, const int *fds, unsigned fd_count) {
    int copies[MESSAGE_FDS_MAX];

    int r = draft_seal(draft, fd_count);
    if (r < 0)
        return r;
    if (stream->out.size > STREAM_BACKLOG_MAX || stream->out_fds.size / sizeof(int) + fd_count > FDS_QUEUED_MAX)
        return -ENOBUFS;
    if (!buffer_reserve(&stream->out, draft->buffer.size) || !buffer_reserve(&stream->out_fds, sizeof(copies)))
        return -ENOMEM;

    for (unsigned i = 0; i < fd_count; i++) {
        copies[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, 3);
        if (copies[i] >= 0)
            continue;
        while (i > 0)
            fd_close(copies[--i]);
        return -errno;
    }
    buffer_append(&stream->out_fds, copies, fd_count * sizeof(int));
    buffer_append(&stream->out, buffer_data(&draft->buffer), draft->buffer.size);
    return 0;
}

static bool turns_out_a_port(Stream *stream) {
    struct stat status;

    if (errno != ENOTSOCK || stream->is_port || stream->out_fds.size > 0)
        return false;
    return stream->is_port = fstat(stream->fd, &status) == 0 && S_ISCHR(status.st_mode);
}

int stream_flush(Stream *stream) {
    while (stream->out.size > 0) {
        size_t fds_size = MIN(stream->out_fds.size, FDS_BATCH * sizeof(int));
        /* While more descriptors wait, hold the bytes back, so that no message overtakes its own. */
        struct iovec data = {(void *) buffer_data(&stream->out),
                             fds_size < stream->out_fds.size ? 1 : stream->out.size};
        struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
        Control control = {.header = {CMSG_LEN(fds_size), SOL_SOCKET, SCM_RIGHTS}};

        if (fds_size > 0) {
            memcpy(CMSG_DATA(&control.header), buffer_data(&stream->out_fds), fds_size);
            header.msg_control = &control;
            header.msg_controllen = CMSG_SPACE(fds_size);
        }

        ssize_t n = stream->is_port ? write(stream->fd, data.iov_base, data.iov_len)
                                    : sendmsg(stream->fd, &header, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (n < 0 && turns_out_a_port(stream))
            continue;
        if (n < 0)
            return errno == EAGAIN ? 0 : -errno;
        buffer_consume(&stream->out, (size_t) n);
        for (; fds_size > 0; fds_size -= sizeof(int))
            fd_close(pop_fd(&stream->out_fds));
    }
    return 0;
}

static int wait_until(int fd, short events, uint64_t deadline) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    if (now >= deadline)
        return -ETIMEDOUT;
    if (poll(&(struct pollfd){.fd = fd, .events = events}, 1, (int) MIN((deadline - now) / 1000 + 1, INT_MAX)) < 0)
        return errno == EINTR ? 0 : -errno;
    return 0;
}

int stream_flush_wait(Stream *stream, uint64_t timeout_usec) {
    uint64_t deadline = saturating_add(now_usec(CLOCK_MONOTONIC), timeout_usec);
    int r;

    while ((r = stream_flush(stream)) >= 0 && stream->out.size > 0 &&
           (r = wait_until(stream->fd, POLLOUT, deadline)) >= 0)
        ;
    return r;
}

static int fill(Stream *stream, size_t size) {
    Control control;

    struct iovec data = {buffer_reserve(&stream->in, size), size};
    if (!data.iov_base || (stream->takes_fds && !buffer_reserve(&stream->in_fds, sizeof(control))))
        return -ENOMEM;

    struct msghdr header = {.msg_iov = &data, .msg_iovlen = 1};
    if (stream->takes_fds) {
        header.msg_control = &control;
        header.msg_controllen = sizeof(control);
    }

    ssize_t n = stream->is_port ? -1 : recvmsg(stream->fd, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (stream->is_port || (n < 0 && turns_out_a_port(stream))) {
        header.msg_controllen = 0;
        n = read(stream->fd, data.iov_base, size);
    }
    if (n <= 0)
        return n == 0 ? -ECONNRESET : errno == EAGAIN ? 0 : -errno;
    buffer_commit(&stream->in, (size_t) n);

    for (struct cmsghdr *part = CMSG_FIRSTHDR(&header); part; part = CMSG_NXTHDR(&header, part))
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS)
            buffer_append(&stream->in_fds, CMSG_DATA(part), part->cmsg_len - CMSG_LEN(0));
    if (stream->takes_fds && (header.msg_flags & MSG_CTRUNC || stream->in_fds.size / sizeof(int) > FDS_QUEUED_MAX))
        return -EMFILE;
    return 1;
}

int stream_fill(Stream *stream) {
    drop_current(stream);
    return fill(stream, 2 * STREAM_CHUNK);
}

int stream_next(Stream *stream, Message *ret) {
    drop_current(stream);

    ssize_t size = message_parse(buffer_data(&stream->in), stream->in.size, stream->limit, ret);
    if (size <= 0)
        return (int) size;
    if (ret->fd_count > stream->in_fds.size / sizeof(int))
        return -EBADMSG;

    for (unsigned i = 0; i < ret->fd_count; i++)
        stream->fds[i] = pop_fd(&stream->in_fds);
    stream->current_size = (size_t) size;
    return 1;
}

int stream_receive(Stream *stream, uint64_t timeout_usec, Message *ret) {
    uint64_t deadline = saturating_add(now_usec(CLOCK_MONOTONIC), timeout_usec);
    int r;

    while ((r = stream_next(stream, ret)) == 0) {
        r = fill(stream, message_length(buffer_data(&stream->in), stream->in.size) - stream->in.size);
        if (r == 0)
            r = wait_until(stream->fd, POLLIN, deadline);
        if (r < 0)
            break;
    }
    return r;
}
