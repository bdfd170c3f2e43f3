#include "gate/origin.h"

#include <sys/mman.h>

_Static_assert(sizeof(Origins) % (64 * KIB) == 0 && offsetof(Tally, origins) == 0, "they must have their own pages");

int origins_map(int tally, const Origins **ret) {
    void *origins = mmap(NULL, sizeof(Origins), PROT_READ, MAP_SHARED, tally, 0);

    if (origins == MAP_FAILED)
        return -errno;
    *ret = origins;
    return 0;
}

Origin origins_find(const Origins *origins, unsigned protocol, uint16_t port) {
    uint64_t count = origins ? __atomic_load_n(&origins->count, __ATOMIC_ACQUIRE) : 0;

    for (uint64_t age = 1; age <= MIN(count, ORIGINS_MAX); age++) {
        struct OriginEntry entry = origins->entries[(count - age) % ORIGINS_MAX];

        if (entry.protocol == protocol && entry.port == port)
            return (Origin){entry.process, entry.handle};
    }
    return (Origin){0};
}
