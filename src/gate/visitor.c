#include "gate/visitor.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include "base/fd.h"

/* The kernel answers within send(), so nothing here waits. */
static int describe(const struct sockaddr_in *local, const struct sockaddr_in *remote, struct inet_diag_msg *ret) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
        {AF_INET, IPPROTO_TCP, .idiag_states = ~0U,
         .id = {local->sin_port,
                remote->sin_port,
                {local->sin_addr.s_addr},
                {remote->sin_addr.s_addr},
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct nlmsgerr failure;
            struct inet_diag_msg socket;
        };
    } answer = {0};

    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    if (fd < 0 || send(fd, &request, sizeof(request), 0) < 0 || recv(fd, &answer, sizeof(answer), 0) < 0)
        return -errno;
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return answer.header.nlmsg_type == NLMSG_ERROR && answer.failure.error < 0 ? answer.failure.error : -EBADMSG;
    *ret = answer.socket;
    return 0;
}

int visitor_uid(int connection, uid_t *ret) {
    struct sockaddr_in ours = {0}, theirs = {0};
    struct inet_diag_msg found = {0};

    if (getsockname(connection, (struct sockaddr *) &ours, &(socklen_t){sizeof(ours)}) < 0 ||
        getpeername(connection, (struct sockaddr *) &theirs, &(socklen_t){sizeof(theirs)}) < 0)
        return -errno;

    int r = describe(&theirs, &ours, &found);
    if (r < 0)
        return r;
    /* A closed socket has no inode, and would pass for root's. Without a connection, the kernel offers a listener. */
    if (found.idiag_inode == 0 || found.id.idiag_dport != ours.sin_port)
        return -ENOTCONN;
    *ret = found.idiag_uid;
    return 0;
}

int visitor_probe(int listener) {
    struct sockaddr_in ours = {0};

    if (getsockname(listener, (struct sockaddr *) &ours, &(socklen_t){sizeof(ours)}) < 0)
        return -errno;
    return describe(&ours, &(struct sockaddr_in){0}, &(struct inet_diag_msg){0});
}
