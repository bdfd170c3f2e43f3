#include "setup/network.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_log.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <nftables/libnftables.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

#define LOOPBACK_INDEX 1
/* As in task.nft, where it cannot be a variable. */
#define LOG_GROUP 1
/* Enough of a rejected packet for its addresses and ports. */
#define LOG_BYTES 64

extern const char task_nft[];

typedef struct Request {
    struct nlmsghdr header;
    char body[128];
} Request;

typedef struct Family {
    unsigned char family, size;
    const char *address;
} Family;

static const Family ipv4 = {AF_INET, 4, TASK_IPV4}, ipv6 = {AF_INET6, 16, TASK_IPV6};

static void request_append(Request *request, const void *data, size_t size) {
    memcpy(request->body + request->header.nlmsg_len - NLMSG_HDRLEN, data, size);
    request->header.nlmsg_len += (uint32_t) NLMSG_ALIGN(size);
}

static Request request_new(uint16_t type, uint16_t flags, const void *head, size_t size) {
    Request request = {.header = {NLMSG_HDRLEN, type, NLM_F_REQUEST | NLM_F_ACK | flags}};

    request_append(&request, head, size);
    return request;
}

static void request_attribute(Request *request, uint16_t type, const void *data, size_t size) {
    request_append(request, &(struct nlattr){(uint16_t) (sizeof(struct nlattr) + size), type}, sizeof(struct nlattr));
    request_append(request, data, size);
}

static int request_call(const Request *request, int fd) {
    struct {
        struct nlmsghdr header;
        struct nlmsgerr result;
    } answer;

    if (send(fd, request, request->header.nlmsg_len, 0) < 0)
        return -errno;
    ssize_t size = recv(fd, &answer, sizeof(answer), 0);
    if (size < 0)
        return -errno;
    return size == sizeof(answer) && answer.header.nlmsg_type == NLMSG_ERROR ? answer.result.error : -EBADMSG;
}

/* PrivateNetwork= fails open, and what follows would cut the host off. */
static int check_namespace(Error *error) {
    struct stat own, host;

    if (stat("/proc/self/ns/net", &own) < 0 || stat("/proc/1/ns/net", &host) < 0)
        return error_errno(error, errno, "cannot identify the network namespace");
    if (own.st_dev == host.st_dev && own.st_ino == host.st_ino)
        return error_set(error, ERROR_START_FAILED, "the task was given the host's network namespace");

    struct if_nameindex *interfaces = if_nameindex();
    if (!interfaces)
        return error_errno(error, errno, "cannot list the network interfaces");

    int r = 0;
    for (const struct if_nameindex *interface = interfaces; interface->if_index != 0; interface++)
        if (interface->if_index != LOOPBACK_INDEX)
            r = error_set(error, ERROR_START_FAILED,
                          "the task's network namespace holds the interface %s; if a tunnel module put it there, set "
                          "net.core.fb_tunnels_only_for_init_net=1",
                          interface->if_name);
    if_freenameindex(interfaces);
    return r;
}

static int raise_loopback(int netlink) {
    struct ifinfomsg link = {.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    Request request = request_new(RTM_NEWLINK, 0, &link, sizeof(link));

    return request_call(&request, netlink);
}

/* Without an address beyond loopback, getaddrinfo() with AI_ADDRCONFIG would not ask for the family. */
static int add_address(int netlink, const Family *family) {
    struct ifaddrmsg head = {family->family, (uint8_t) (family->size * 8), IFA_F_NODAD, RT_SCOPE_UNIVERSE,
                             LOOPBACK_INDEX};
    Request request = request_new(RTM_NEWADDR, NLM_F_CREATE, &head, sizeof(head));
    struct in6_addr address;

    inet_pton(family->family, family->address, &address);
    request_attribute(&request, IFA_LOCAL, &address, family->size);
    return request_call(&request, netlink);
}

/* The type is "local", so that the kernel delivers to any address, and can refuse in the name of any. */
static int add_default_route(int netlink, const Family *family) {
    struct rtmsg head = {.rtm_family = family->family,
                         .rtm_table = RT_TABLE_MAIN,
                         .rtm_protocol = RTPROT_STATIC,
                         .rtm_scope = RT_SCOPE_HOST,
                         .rtm_type = RTN_LOCAL};
    Request request = request_new(RTM_NEWROUTE, NLM_F_CREATE, &head, sizeof(head));
    struct in6_addr address;

    inet_pton(family->family, family->address, &address);
    request_attribute(&request, RTA_OIF, &(int){LOOPBACK_INDEX}, sizeof(int));
    request_attribute(&request, RTA_PREFSRC, &address, family->size);
    return request_call(&request, netlink);
}

static int add_listener(Listeners *listeners, const Family *family, int type, int backlog) {
    struct sockaddr_in in = {.sin_family = AF_INET, .sin_port = htons(GATE_PORT)};
    struct sockaddr_in6 in6 = {.sin6_family = AF_INET6, .sin6_port = htons(GATE_PORT)};
    bool is_ipv4 = family->family == AF_INET;
    int level = is_ipv4 ? SOL_IP : SOL_IPV6, on = 1;

    inet_pton(family->family, family->address, is_ipv4 ? (void *) &in.sin_addr : (void *) &in6.sin6_addr);
    AUTO_CLOSE int fd = socket(family->family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, level, is_ipv4 ? IP_TRANSPARENT : IPV6_TRANSPARENT, &on, sizeof(on)) < 0 ||
        bind(fd, is_ipv4 ? (void *) &in : (void *) &in6, is_ipv4 ? sizeof(in) : sizeof(in6)) < 0)
        return -errno;
    if (type == SOCK_STREAM ? listen(fd, backlog) < 0
                            : setsockopt(fd, level, is_ipv4 ? IP_PKTINFO : IPV6_RECVPKTINFO, &on, sizeof(on)) < 0)
        return -errno;
    listeners->fds[listeners->count++] = TAKE_FD(fd);
    return 0;
}

static int add_family(Listeners *listeners, int netlink, const Family *family, int backlog, Error *error) {
    int r = add_address(netlink, family);
    /* IPv6 is off, at boot or by sysctl. */
    if (family == &ipv6 && (r == -EOPNOTSUPP || r == -EAFNOSUPPORT || r == -EACCES))
        return 0;
    if (r < 0 || (r = add_default_route(netlink, family)) < 0)
        return error_errno(error, r, "cannot give lo the address %s and a route", family->address);
    if ((r = add_listener(listeners, family, SOCK_STREAM, backlog)) < 0 ||
        (r = add_listener(listeners, family, SOCK_DGRAM, 0)) < 0)
        return error_errno(error, r, "cannot listen on %s", family->address);
    return 0;
}

/* Whoever holds the socket can only read it: a request on it needs CAP_NET_ADMIN of the sender, too. */
static int add_packet_log(Listeners *listeners) {
    struct nfgenmsg head = {AF_UNSPEC, NFNETLINK_V0, htons(LOG_GROUP)};
    Request request = request_new(NFNL_SUBSYS_ULOG << 8 | NFULNL_MSG_CONFIG, 0, &head, sizeof(head));
    struct nfulnl_msg_config_mode mode = {htonl(LOG_BYTES), NFULNL_COPY_PACKET};

    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    if (fd < 0)
        return -errno;

    request_attribute(&request, NFULA_CFG_CMD, &(uint8_t){NFULNL_CFG_CMD_BIND}, 1);
    request_attribute(&request, NFULA_CFG_MODE, &mode, sizeof(mode));
    /* Each packet is reported at once, in a datagram of its own, so that the socket's count of drops is exact. */
    request_attribute(&request, NFULA_CFG_QTHRESH, &(uint32_t){htonl(1)}, sizeof(uint32_t));
    int r = request_call(&request, fd);
    if (r < 0)
        return r;
    listeners->fds[listeners->count++] = TAKE_FD(fd);
    return 0;
}

/* /proc/sys/net shows the namespace of whoever opens it. */
static int set_sysctls(int backlog, Error *error) {
    int r;

    if ((r = file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "%d", GATE_PORT + 1)) < 0 ||
        (r = file_printf(AT_FDCWD, "/proc/sys/net/ipv4/ping_group_range", "0 65535")) < 0 ||
        (r = file_printf(AT_FDCWD, "/proc/sys/net/core/somaxconn", "%d", backlog)) < 0)
        return error_errno(error, r, "cannot set the sysctls of the task's network");
    return 0;
}

static int load_ruleset(Error *error) {
    AUTO(buffer_done) Buffer text = {0};

    buffer_printf(&text, "define own_ipv4 = %s; define own_ipv6 = %s; define gate_port = %d; %s", TASK_IPV4, TASK_IPV6,
                  GATE_PORT, task_nft);
    struct nft_ctx *context = text.failed ? NULL : nft_ctx_new(NFT_CTX_DEFAULT);
    if (!context)
        return error_oom(error);

    int r = 0;
    if (nft_ctx_buffer_error(context) != 0)
        r = error_oom(error);
    else if (nft_run_cmd_from_buffer(context, buffer_data(&text)) != 0)
        r = error_set(error, ERROR_START_FAILED,
                      "cannot load the task's nftables rules, which need nft_tproxy, nft_log and nft_reject_inet: %s",
                      nft_ctx_get_error_buffer(context));
    nft_ctx_free(context);
    return r;
}

void listeners_done(Listeners *listeners) {
    while (listeners->count > 0)
        fd_close(listeners->fds[--listeners->count]);
}

int network_build(const Limits *limits, Listeners *ret, Error *error) {
    AUTO(listeners_done) Listeners listeners = {0};
    /* A SYN that finds the queue full is tried again only after a second. */
    int backlog = (int) MAX(limits->of[LIMIT_OPEN_CONNECTIONS], 4096);

    int r = check_namespace(error);
    if (r < 0 || (r = set_sysctls(backlog, error)) < 0)
        return r;

    AUTO_CLOSE int netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    r = netlink < 0 ? -errno : raise_loopback(netlink);
    if (r < 0)
        return error_errno(error, r, "cannot bring lo up");
    if ((r = add_family(&listeners, netlink, &ipv4, backlog, error)) < 0 ||
        (r = add_family(&listeners, netlink, &ipv6, backlog, error)) < 0)
        return r;

    r = add_packet_log(&listeners);
    if (r < 0)
        return error_errno(error, r, "cannot listen for rejected packets, which needs nfnetlink_log");
    r = load_ruleset(error);
    if (r < 0)
        return r;

    *ret = listeners;
    listeners.count = 0;
    return 0;
}
