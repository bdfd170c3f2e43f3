#pragma once

#include "fuzz.h"

#define BLOCK 512

/* Mends the checksum of whatever looks like a header, or nearly every mutation would end there. */
static inline void mend_checksums(char *data, size_t size) {
    for (char *block = data; block + BLOCK <= data + size; block += BLOCK) {
        unsigned sum = 0;

        if (memcmp(block + 257, "ustar", 5) != 0)
            continue;
        memset(block + 148, ' ', 8);
        for (size_t i = 0; i < BLOCK; i++)
            sum += (unsigned char) block[i];
        snprintf(block + 148, 7, "%06o", sum);
    }
}
