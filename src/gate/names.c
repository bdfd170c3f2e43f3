#include "gate/names.h"

#include <search.h>
#include <stdio.h>

#define NUMBER_BITS 18
#define NUMBER_MASK ((UINT32_C(1) << NUMBER_BITS) - 1)

static const Range block_ipv4 = {{AF_INET, {29, 128}}, 32 - NUMBER_BITS};
static const Range block_ipv6 = {{AF_INET6, {0x2d, 0x00, 0xc0, 0x4d}}, 128 - NUMBER_BITS};

struct Name {
    TAILQ_ENTRY(Name) link;
    uint32_t number;
    const char *text; /* follows the Name */
};

static int compare_texts(const void *a, const void *b) {
    return strcmp(((const Name *) a)->text, ((const Name *) b)->text);
}

static int compare_numbers(const void *a, const void *b) {
    return (int) ((const Name *) a)->number - (int) ((const Name *) b)->number;
}

static void forget(Names *names, Name *name) {
    tdelete(name, &names->by_text, compare_texts);
    tdelete(name, &names->by_number, compare_numbers);
    TAILQ_REMOVE(&names->by_use, name, link);
    names->count--;
    free(name);
}

void names_done(Names *names) {
    TAILQ_FOREACH_SAFE (name, &names->by_use, link)
        forget(names, name);
}

static Name *use(Names *names, Name *const *found) {
    if (!found)
        return NULL;
    TAILQ_REMOVE(&names->by_use, *found, link);
    TAILQ_INSERT_TAIL(&names->by_use, *found, link);
    return *found;
}

static Name *add(Names *names, const char *host) {
    Name *name = malloc(sizeof(Name) + strlen(host) + 1);
    if (!name)
        return NULL;
    name->text = memcpy(name + 1, host, strlen(host) + 1);

    if (names->count == 0)
        TAILQ_INIT(&names->by_use);
    if (names->count == NAMES_MAX)
        forget(names, TAILQ_FIRST(&names->by_use));

    /* An address that ends in 0 or 255 looks like a network's to some programs. */
    do
        name->number = names->last_number = (names->last_number + 1) & NUMBER_MASK;
    while ((name->number + 1) % 256 < 2 || tfind(name, &names->by_number, compare_numbers));

    TAILQ_INSERT_TAIL(&names->by_use, name, link);
    names->count++;
    if (tsearch(name, &names->by_text, compare_texts) && tsearch(name, &names->by_number, compare_numbers))
        return name;
    forget(names, name);
    return NULL;
}

int names_assign(Names *names, const char *host, int family, Address *ret) {
    Name *name = use(names, tfind(&(Name){.text = host}, &names->by_text, compare_texts)) ?: add(names, host);
    if (!name)
        return -ENOMEM;

    *ret = family == AF_INET ? block_ipv4.base : block_ipv6.base;
    for (size_t i = 0; i < 3; i++)
        ret->bytes[address_size(ret) - 1 - i] |= (uint8_t) (name->number >> 8 * i);
    return 0;
}

bool names_target(Names *names, const Address *address, uint16_t port, Target *ret) {
    const uint8_t *tail = address->bytes + address_size(address) - 3;
    Name key = {.number = (uint32_t) (tail[0] << 16 | tail[1] << 8 | tail[2]) & NUMBER_MASK};

    *ret = target_of_address(address, port);
    if (!range_contains(&block_ipv4, address) && !range_contains(&block_ipv6, address))
        return true;

    const Name *name = use(names, tfind(&key, &names->by_number, compare_numbers));
    if (!name)
        return false;
    *ret = (Target){.port = port};
    snprintf(ret->host, sizeof(ret->host), "%s", name->text);
    return true;
}
