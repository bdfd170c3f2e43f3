#include "audit/sync.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"

int sync_begin(void) {
    static const struct sockaddr_un address = {AF_UNIX, "/run/systemd/journal/io.systemd.journal"};
    static const char request[] = "{\"method\":\"io.systemd.Journal.Synchronize\",\"parameters\":{}}";

    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || connect(fd, (const struct sockaddr *) &address, sizeof(address)) < 0 ||
        send(fd, request, sizeof(request), MSG_NOSIGNAL) < 0)
        return -errno;
    return TAKE_FD(fd);
}
