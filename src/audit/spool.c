#include "audit/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"

/* The kernel doubles the first, and charges a datagram more than 512 bytes. So fewer than the second are ever unread.
 */
#define SEND_BUFFER (104 * KIB)
#define UNREAD_MAX 512

int spool_open(Spool *spool, const char *socket_path) {
    *spool = (Spool){.address.sun_family = AF_UNIX};
    snprintf(spool->address.sun_path, sizeof(spool->address.sun_path), "%s", socket_path);
    spool->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (spool->fd < 0 || setsockopt(spool->fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER}, sizeof(int)) < 0)
        return -errno;
    return 0;
}

void spool_done(Spool *spool) {
    buffer_done(&spool->tail);
    buffer_done(&spool->queue);
    buffer_done(&spool->kept);
    spool->fd = fd_close(spool->fd);
}

static struct msghdr header_of(Spool *spool) {
    return (struct msghdr){.msg_name = &spool->address, .msg_namelen = sizeof(spool->address)};
}

static int send_datagram(Spool *spool, const char *data, size_t size) {
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec parts[] = {{(void *) data, size}, {(void *) buffer_data(&spool->tail), spool->tail.size}};
    struct msghdr header = header_of(spool);

    header.msg_iov = parts;
    header.msg_iovlen = ELEMENTSOF(parts);
    if (sendmsg(spool->fd, &header, MSG_NOSIGNAL) >= 0)
        return 0;
    if (errno != EMSGSIZE && errno != ENOBUFS)
        return -errno;

    /* What is too large for a datagram goes in a sealed file. */
    AUTO_CLOSE int file = memfd_create("record", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file < 0 || fd_write_all(file, data, size) < 0 || fd_write_all(file, parts[1].iov_base, parts[1].iov_len) < 0 ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0)
        return -EIO;
    memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
    header.msg_iovlen = 0;
    header.msg_control = &control;
    header.msg_controllen = sizeof(control);
    return sendmsg(spool->fd, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

bool spool_push(Spool *spool, const Buffer *datagram) {
    if (datagram->failed || !buffer_reserve(&spool->queue, sizeof(size_t) + datagram->size)) {
        spool->queue.failed = false;
        return false;
    }
    buffer_append(&spool->queue, &datagram->size, sizeof(size_t));
    buffer_append(&spool->queue, buffer_data(datagram), datagram->size);
    spool->queued++;
    return true;
}

static size_t first_size(const Buffer *datagrams) {
    size_t size;

    memcpy(&size, buffer_data(datagrams), sizeof(size));
    return size;
}

static uint64_t identify_file(const char *path) {
    struct stat status;

    if (stat(path, &status) < 0)
        return 0;
    return status.st_ino * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t) status.st_mtim.tv_sec * 1000000000 +
           (uint64_t) status.st_mtim.tv_nsec;
}

/* It changes with journald, and with the socket, which systemd holds. */
static uint64_t identify_reader(const Spool *spool) {
    const char *path = spool->address.sun_path, *slash = strrchr(path, '/');
    char own[sizeof(spool->address.sun_path) + 32];

    snprintf(own, sizeof(own), "%.*sio.systemd.journal", slash ? (int) (slash + 1 - path) : 0, path);
    return identify_file(path) ^ identify_file(own) * 3;
}

bool spool_send(Spool *spool) {
    for (; spool->queued > 0; spool->queued--) {
        const char *entry = buffer_data(&spool->queue);
        size_t size = first_size(&spool->queue);

        if (spool->tracks && spool->unconfirmed == 0)
            spool->reader = identify_reader(spool);
        if (send_datagram(spool, entry + sizeof(size), size) < 0)
            return false;
        spool->unconfirmed += spool->tracks;
        if (spool->keeps)
            buffer_append(&spool->kept, entry, sizeof(size) + size);
        buffer_consume(&spool->queue, sizeof(size) + size);
    }
    return true;
}

static void forget(Spool *spool, uint64_t count) {
    spool->unconfirmed -= count;
    spool->before_marker -= MIN(spool->before_marker, count);
    for (; count > 0 && spool->kept.size > 0; count--)
        buffer_consume(&spool->kept, sizeof(size_t) + first_size(&spool->kept));
    if (spool->unconfirmed == 0)
        buffer_done(&spool->kept);
}

static bool queue_again(Spool *spool) {
    buffer_append(&spool->kept, buffer_data(&spool->queue), spool->queue.size);
    if (spool->kept.failed)
        return false;
    buffer_done(&spool->queue);
    spool->queue = spool->kept;
    spool->queued += spool->unconfirmed;
    spool->kept = (Buffer){0};
    return true;
}

uint64_t spool_confirm(Spool *spool) {
    struct msghdr marker = header_of(spool);
    int unread = 0;

    if (spool->unconfirmed == 0)
        return 0;

    /* In this order: a socket that is closed has nothing unread either, and takes no marker. */
    (void) ioctl(spool->fd, SIOCOUTQ, &unread);
    bool all_taken = unread == 0 && sendmsg(spool->fd, &marker, MSG_NOSIGNAL) >= 0;
    if (identify_reader(spool) != spool->reader) {
        uint64_t doubtful = spool->keeps && queue_again(spool) ? 0 : spool->unconfirmed;

        forget(spool, spool->unconfirmed);
        return doubtful;
    }

    if (all_taken) {
        forget(spool, spool->before_marker);
        spool->before_marker = spool->unconfirmed;
    }
    if (spool->unconfirmed > UNREAD_MAX)
        forget(spool, spool->unconfirmed - UNREAD_MAX);
    return 0;
}
