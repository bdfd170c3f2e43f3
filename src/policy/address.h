#pragma once

/* IP addresses and ranges, and what kind of place an address is. An IPv4 address wrapped in IPv6 stays an IPv6 one. */

#include <netinet/in.h>

#include "base/error.h"

typedef struct Address {
    sa_family_t family; /* 0 for no address */
    uint8_t bytes[16];  /* zero past the family's size */
} Address;

typedef struct Range {
    Address base;
    unsigned length;
} Range;

typedef struct AddressText {
    char text[INET6_ADDRSTRLEN + 4];
} AddressText;

typedef union SocketAddress {
    struct sockaddr any;
    struct sockaddr_in in;
    struct sockaddr_in6 in6;
} SocketAddress;

/* Only the standard forms: no octal, no short IPv4, no zone. */
bool address_parse(const char *text, Address *ret);
AddressText address_format(const Address *address);
Address address_from_bytes(int family, const void *bytes);
size_t address_size(const Address *address);
bool address_equal(const Address *a, const Address *b);

/* The port is optional. */
Address address_from_socket(const SocketAddress *socket_address, uint16_t *ret_port);
socklen_t address_to_socket(const Address *address, uint16_t port, SocketAddress *ret);

/* NULL for a public address, and otherwise what completes "it is …". */
const char *address_kind(const Address *address);
bool address_is_metadata(const Address *address);
/* Finds the IPv4 address inside a mapped, compatible, NAT64 or 6to4 one. */
bool address_unwrap(const Address *address, Address *ret);
/* Asks the kernel whether it would deliver to this machine, and says yes if it cannot tell. Sends no packet. */
bool address_is_own(const Address *address);

/* ADDRESS or ADDRESS/LENGTH. */
int range_parse(const char *text, Range *ret, Error *error);
AddressText range_format(const Range *range);
bool range_contains(const Range *range, const Address *address);
bool range_is_single(const Range *range);
