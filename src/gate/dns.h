#pragma once

/* The little of DNS that the gate needs: one question in, at most one address out. */

#include "policy/address.h"

#define DNS_ANSWER_MAX 512
#define DNS_TYPE_A 1
#define DNS_TYPE_AAAA 28

typedef enum DnsCode {
    DNS_NOERROR,
    DNS_FORMERR,
    DNS_SERVFAIL,
    DNS_NXDOMAIN,
    DNS_NOTIMP,
} DnsCode;

typedef struct DnsQuery {
    uint16_t id, flags, type;
    DnsCode problem;         /* if there is one, the rest is empty */
    int family;              /* of the address that it asks for, or 0 */
    const uint8_t *question; /* within the packet */
    size_t question_size;
    char name[256]; /* any bytes, with dots between the labels; a dot within one becomes "?" */
    size_t name_size;
} DnsQuery;

/* False for what deserves no answer. */
bool dns_parse(const void *packet, size_t size, DnsQuery *ret);
/* The address is optional. Returns the size. */
size_t dns_answer(const DnsQuery *query, DnsCode code, const Address *address, uint8_t ret[static DNS_ANSWER_MAX]);

typedef struct DnsTypeText {
    char text[sizeof("TYPE65535")];
} DnsTypeText;
DnsTypeText dns_type_format(uint16_t type);
