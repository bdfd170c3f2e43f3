#include "gate/dns.h"

#include <stdio.h>

#include "gate/reader.h"

#define FLAG_RESPONSE 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_AUTHORITATIVE 0x0400
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define CLASS_INTERNET 1
#define LABEL_MAX 63
#define NAME_TEXT_MAX 253
#define POINTER_TO_QUESTION 0xc00c
#define TTL_SECONDS 60

static bool parse_question(Reader *reader, DnsQuery *query) {
    query->question = reader->data;

    /* A compression pointer reads as a label that is too long, and a first name has nothing to point to. */
    for (Reader label; (label = reader_vector(reader, 1)).size > 0;) {
        if (query->name_size > 0)
            query->name[query->name_size++] = '.';
        if (label.size > LABEL_MAX || query->name_size + label.size > NAME_TEXT_MAX)
            return false;
        for (size_t i = 0; i < label.size; i++)
            query->name[query->name_size++] = (char) (label.data[i] == '.' ? '?' : label.data[i]);
    }

    query->type = (uint16_t) reader_number(reader, 2);
    if (reader_number(reader, 2) == CLASS_INTERNET)
        query->family = query->type == DNS_TYPE_A ? AF_INET : query->type == DNS_TYPE_AAAA ? AF_INET6 : 0;
    query->question_size = (size_t) (reader->data - query->question);
    return !reader->failed;
}

bool dns_parse(const void *packet, size_t size, DnsQuery *ret) {
    Reader reader = {packet, size};
    uint16_t id = (uint16_t) reader_number(&reader, 2), flags = (uint16_t) reader_number(&reader, 2);
    uint32_t questions = reader_number(&reader, 2);

    reader_take(&reader, 6);
    if (reader.failed || flags & FLAG_RESPONSE)
        return false;

    *ret = (DnsQuery){id, flags};
    if (flags & FLAG_OPCODE)
        ret->problem = DNS_NOTIMP;
    else if (questions != 1 || !parse_question(&reader, ret))
        *ret = (DnsQuery){id, flags, .problem = DNS_FORMERR};
    return true;
}

static uint8_t *put(uint8_t *at, unsigned number) {
    at[0] = (uint8_t) (number >> 8);
    at[1] = (uint8_t) number;
    return at + 2;
}

size_t dns_answer(const DnsQuery *query, DnsCode code, const Address *address, uint8_t ret[static DNS_ANSWER_MAX]) {
    uint8_t *at = put(ret, query->id);

    at = put(at, FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE | code |
                     (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)));
    at = put(put(at, query->question_size > 0), !!address);
    at = put(put(at, 0), 0);
    if (query->question_size > 0)
        at = mempcpy(at, query->question, query->question_size);

    if (address) {
        at = put(put(put(at, POINTER_TO_QUESTION), query->type), CLASS_INTERNET);
        at = put(put(at, 0), TTL_SECONDS);
        at = mempcpy(put(at, (unsigned) address_size(address)), address->bytes, address_size(address));
    }
    return (size_t) (at - ret);
}

DnsTypeText dns_type_format(uint16_t type) {
    static const char *const names[] = {
        [1] = "A",   [2] = "NS",   [5] = "CNAME", [6] = "SOA",  [10] = "NULL", [12] = "PTR",
        [15] = "MX", [16] = "TXT", [28] = "AAAA", [33] = "SRV", [64] = "SVCB", [65] = "HTTPS",
    };
    const char *name = type == 255 ? "ANY" : type < ELEMENTSOF(names) ? names[type] : NULL;
    DnsTypeText result;

    if (name)
        snprintf(result.text, sizeof(result.text), "%s", name);
    else
        snprintf(result.text, sizeof(result.text), "TYPE%u", type);
    return result;
}
