#include "fuzz.h"

#include "gate/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t answer[DNS_ANSWER_MAX];
    DnsQuery query, again;

    if (!dns_parse(data, size, &query))
        return 0;

    size_t length =
        dns_answer(&query, query.problem, query.family ? &(Address){(sa_family_t) query.family} : NULL, answer);
    require(length <= sizeof(answer) && memcmp(answer, data, 2) == 0 && !dns_parse(answer, length, &again));

    /* Without the flag of a response, it holds the same question. */
    answer[2] &= 0x7f;
    require(dns_parse(answer, length, &again) && again.type == query.type);
    require(memcmp(again.name, query.name, sizeof(query.name)) == 0);
    return 0;
}
