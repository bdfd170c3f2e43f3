#include "policy/address.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <stdio.h>

#include "base/fd.h"
#include "base/text.h"

typedef struct Block {
    Range range;
    const char *kind;
} Block;

/* clang-format off */
#define V4(length, ...) {{AF_INET, {__VA_ARGS__}}, length}
#define V6(length, ...) {{AF_INET6, {__VA_ARGS__}}, length}
/* clang-format on */

/* From IANA's special-purpose registries. The first match counts. */
static const Block blocks[] = {
    {V4(8, 0), "a loopback address"},
    {V4(8, 10), "a private address"},
    {V4(10, 100, 64), "a carrier-grade NAT address"},
    {V4(8, 127), "a loopback address"},
    {V4(16, 169, 254), "a link-local address"},
    {V4(12, 172, 16), "a private address"},
    {V4(24, 192, 0, 0), "a reserved address"},
    {V4(24, 192, 0, 2), "a documentation address"},
    {V4(24, 192, 88, 99), "a reserved address"},
    {V4(16, 192, 168), "a private address"},
    {V4(15, 198, 18), "a reserved address"},
    {V4(24, 198, 51, 100), "a documentation address"},
    {V4(24, 203, 0, 113), "a documentation address"},
    {V4(4, 224), "a multicast address"},
    {V4(4, 240), "a reserved address"},
    {V4(0, 0), NULL},
    {V6(127, 0), "a loopback address"},
    {V6(23, 0x20, 0x01), "a reserved address"},
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), "a documentation address"},
    {V6(20, 0x3f, 0xff), "a documentation address"},
    {V6(3, 0x20), NULL},
    {V6(7, 0xfc), "a private address"},
    {V6(10, 0xfe, 0x80), "a link-local address"},
    {V6(8, 0xff), "a multicast address"},
};

/* Where clouds hand out a machine's credentials. */
static const char *const metadata_addresses[] = {
    "169.254.169.254", "169.254.170.2", "169.254.170.23",  "169.254.0.23",       "169.254.42.42",
    "100.100.100.200", "168.63.129.16", "192.0.0.192",     "fd00:ec2::254",      "fd00:ec2::23",
    "fd20:ce::254",    "fd00:42::42",   "fe80::a9fe:a9fe", "fd00:c1::a9fe:a9fe", "fd00:a9fe:a9fe::1",
};

static const struct {
    Range range;
    size_t offset;
} wrappers[] = {
    {V6(96, [10] = 0xff, 0xff), 12},         /* mapped */
    {V6(96, [8] = 0xff, 0xff), 12},          /* translated */
    {V6(96, 0), 12},                         /* compatible */
    {V6(96, 0, 0x64, 0xff, 0x9b), 12},       /* NAT64 */
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), 12}, /* NAT64 for local use */
    {V6(16, 0x20, 0x02), 2},                 /* 6to4 */
};

bool address_parse(const char *text, Address *ret) {
    Address address = {.family = strchr(text, ':') ? AF_INET6 : AF_INET};

    if (inet_pton(address.family, text, address.bytes) != 1)
        return false;
    *ret = address;
    return true;
}

AddressText address_format(const Address *address) {
    AddressText result = {0};

    inet_ntop(address->family, address->bytes, result.text, sizeof(result.text));
    return result;
}

size_t address_size(const Address *address) {
    return address->family == AF_INET ? 4 : 16;
}

Address address_from_bytes(int family, const void *bytes) {
    Address address = {.family = (sa_family_t) family};

    memcpy(address.bytes, bytes, address_size(&address));
    return address;
}

bool address_equal(const Address *a, const Address *b) {
    return a->family == b->family && memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

Address address_from_socket(const SocketAddress *socket_address, uint16_t *ret_port) {
    bool is_ipv4 = socket_address->any.sa_family == AF_INET;

    if (ret_port)
        *ret_port = ntohs(is_ipv4 ? socket_address->in.sin_port : socket_address->in6.sin6_port);
    return is_ipv4 ? address_from_bytes(AF_INET, &socket_address->in.sin_addr)
                   : address_from_bytes(AF_INET6, &socket_address->in6.sin6_addr);
}

socklen_t address_to_socket(const Address *address, uint16_t port, SocketAddress *ret) {
    if (address->family == AF_INET) {
        ret->in = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&ret->in.sin_addr, address->bytes, 4);
        return sizeof(ret->in);
    }
    ret->in6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&ret->in6.sin6_addr, address->bytes, 16);
    return sizeof(ret->in6);
}

bool address_is_metadata(const Address *address) {
    Address known;

    for (size_t i = 0; i < ELEMENTSOF(metadata_addresses); i++)
        if (address_parse(metadata_addresses[i], &known) && address_equal(&known, address))
            return true;
    return false;
}

bool address_unwrap(const Address *address, Address *ret) {
    /* :: and ::1 only look like compatible addresses. */
    if (range_contains(&(Range) V6(127, 0), address))
        return false;

    for (size_t i = 0; i < ELEMENTSOF(wrappers); i++)
        if (range_contains(&wrappers[i].range, address)) {
            *ret = address_from_bytes(AF_INET, address->bytes + wrappers[i].offset);
            return true;
        }
    return false;
}

const char *address_kind(const Address *address) {
    Address inner;

    if (address_is_metadata(address))
        return "a cloud metadata address";
    if (address_unwrap(address, &inner))
        return "an IPv4 address wrapped in IPv6";
    for (size_t i = 0; i < ELEMENTSOF(blocks); i++)
        if (range_contains(&blocks[i].range, address))
            return blocks[i].kind;
    return "a reserved address";
}

/* A route look-up, unlike a list of interfaces, is never stale and also knows of whole ranges that are local. */
static bool is_routed_here(const Address *address) {
    struct {
        struct nlmsghdr header;
        struct rtmsg route;
        struct rtattr attribute;
        uint8_t destination[16];
    } request = {
        .header = {(uint32_t) (sizeof(request) - 16 + address_size(address)), RTM_GETROUTE, NLM_F_REQUEST},
        .route = {.rtm_family = (uint8_t) address->family, .rtm_dst_len = (uint8_t) (8 * address_size(address))},
        .attribute = {(uint16_t) RTA_LENGTH(address_size(address)), RTA_DST},
    };
    struct {
        struct nlmsghdr header;
        union {
            struct rtmsg route;
            struct nlmsgerr failure;
        };
    } answer;

    memcpy(request.destination, address->bytes, sizeof(request.destination));
    AUTO_CLOSE int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    if (fd < 0 || send(fd, &request, request.header.nlmsg_len, 0) < 0 ||
        recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer))
        return true;
    /* Every other error says that there is no route. */
    if (answer.header.nlmsg_type == NLMSG_ERROR)
        return answer.failure.error == -ENOMEM || answer.failure.error == -ENOBUFS;
    return answer.route.rtm_type != RTN_UNICAST;
}

bool address_is_own(const Address *address) {
    Address inner;

    return is_routed_here(address) || (address_unwrap(address, &inner) && is_routed_here(&inner));
}

static Address mask(Address address, unsigned length) {
    for (unsigned i = length / 8; i < sizeof(address.bytes); i++)
        address.bytes[i] = (uint8_t) (i == length / 8 ? address.bytes[i] & 0xff00 >> length % 8 : 0);
    return address;
}

int range_parse(const char *text, Range *ret, Error *error) {
    const char *slash = strchrnul(text, '/');
    char head[INET6_ADDRSTRLEN];
    Range range;

    snprintf(head, sizeof(head), "%.*s", (int) MIN(slash - text, INET6_ADDRSTRLEN), text);
    if (slash - text >= INET6_ADDRSTRLEN || !address_parse(head, &range.base))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.100s\" is not an address or range, such as 10.1.2.3, 10.0.0.0/8 or fd00::/8", text);

    range.length = 8 * (unsigned) address_size(&range.base);
    if (*slash) {
        size_t digits = strspn(slash + 1, DIGITS);
        if (digits == 0 || digits > 3 || slash[1 + digits] || strtoul(slash + 1, NULL, 10) > range.length)
            return error_set(error, ERROR_INVALID_ARGUMENT, "in \"%.100s\", \"/\" needs a prefix length of 0 to %u",
                             text, range.length);
        range.length = (unsigned) strtoul(slash + 1, NULL, 10);
    }

    /* Either reading could be the wrong one, and one of them opens much more. */
    Range masked = {mask(range.base, range.length), range.length};
    if (!address_equal(&masked.base, &range.base))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" has bits set past its prefix: write %s or %s", text,
                         range_format(&masked).text, head);
    *ret = range;
    return 0;
}

AddressText range_format(const Range *range) {
    AddressText result = address_format(&range->base);

    if (!range_is_single(range))
        snprintf(strchr(result.text, 0), sizeof("/128"), "/%u", range->length);
    return result;
}

bool range_contains(const Range *range, const Address *address) {
    Address masked = mask(*address, range->length);

    return address_equal(&masked, &range->base);
}

bool range_is_single(const Range *range) {
    return range->length == 8 * address_size(&range->base);
}
