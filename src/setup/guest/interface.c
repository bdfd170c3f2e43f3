#include "setup/guest/interface.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>

#include <linux/ipv6.h>

#include "base/fd.h"
#include "machine/plan.h"
#include "wire/addresses.h"

#define INTERFACE "eth0"

static struct sockaddr ipv4(const char *text) {
    union {
        struct sockaddr_in in;
        struct sockaddr any;
    } address = {{AF_INET, .sin_addr = {inet_addr(text)}}};

    return address.any;
}

static int raise_ipv4(void) {
    struct rtentry route = {.rt_dst = ipv4("0.0.0.0"),
                            .rt_gateway = ipv4(MACHINE_IPV4_ROUTER),
                            .rt_genmask = ipv4("0.0.0.0"),
                            .rt_flags = RTF_UP | RTF_GATEWAY};

    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) < 0 ||
        ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = INTERFACE, .ifr_flags = IFF_UP | IFF_MULTICAST}) < 0 ||
        ioctl(fd, SIOCSIFADDR, &(struct ifreq){.ifr_name = INTERFACE, .ifr_addr = ipv4(TASK_IPV4)}) < 0 ||
        ioctl(fd, SIOCSIFNETMASK, &(struct ifreq){.ifr_name = INTERFACE, .ifr_netmask = ipv4(MACHINE_IPV4_MASK)}) < 0 ||
        ioctl(fd, SIOCADDRT, &route) < 0)
        return -errno;
    return 0;
}

static int raise_ipv6(void) {
    int index = (int) if_nametoindex(INTERFACE);
    struct in6_ifreq address = {.ifr6_prefixlen = 64, .ifr6_ifindex = index};
    struct in6_rtmsg route = {.rtmsg_metric = 1, .rtmsg_flags = RTF_UP | RTF_GATEWAY, .rtmsg_ifindex = index};

    inet_pton(AF_INET6, TASK_IPV6, &address.ifr6_addr);
    inet_pton(AF_INET6, MACHINE_IPV6_ROUTER, &route.rtmsg_gateway);
    AUTO_CLOSE int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd < 0 || ioctl(fd, SIOCSIFADDR, &address) < 0 || ioctl(fd, SIOCADDRT, &route) < 0 ? -errno : 0;
}

int interface_raise(Error *error) {
    static const char *const settings[][2] = {
        {"/proc/sys/net/ipv4/ip_unprivileged_port_start", "2"},
        {"/proc/sys/net/ipv4/ping_group_range", "0 65535"},
        /* Nobody else is on the link, and the address is to work at once. */
        {"/proc/sys/net/ipv6/conf/" INTERFACE "/accept_dad", "0"},
        {"/proc/sys/net/ipv6/conf/" INTERFACE "/accept_ra", "0"},
    };
    int r = 0;

    for (size_t i = 0; i < ELEMENTSOF(settings) && r >= 0; i++)
        r = file_printf(AT_FDCWD, settings[i][0], "%s", settings[i][1]);
    if (r < 0 || (r = raise_ipv4()) < 0 || (r = raise_ipv6()) < 0)
        return error_errno(error, r, "cannot set up the guest's network");
    return 0;
}
