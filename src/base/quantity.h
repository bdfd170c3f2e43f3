#pragma once

/* Numbers as people write them, in systemd's syntax: 1.5G, 1h 30min, 150%, yes. */

#include "base/error.h"

typedef enum Quantity {
    QUANTITY_COUNT,
    QUANTITY_SIZE,    /* in bytes; suffixes are powers of 1024 */
    QUANTITY_TIME,    /* in microseconds; a bare number means seconds */
    QUANTITY_PERCENT, /* the sign is required */
    QUANTITY_BOOLEAN, /* 0 or 1 */
} Quantity;

typedef struct QuantityText {
    char text[64];
} QuantityText;

/* "infinity" gives UNLIMITED, for all but a boolean. The error quotes the text and shows the right form. */
int quantity_parse(Quantity quantity, const char *text, uint64_t *ret, Error *error);
/* The same, and refuses what lies outside [minimum, maximum]. */
int quantity_parse_within(Quantity quantity, const char *text, uint64_t minimum, uint64_t maximum, uint64_t *ret,
                          Error *error);

/* Exact: quantity_parse() reads it back. */
QuantityText quantity_format(Quantity quantity, uint64_t value);
/* Rounded to a few digits, for what was measured. */
QuantityText quantity_format_rounded(Quantity quantity, uint64_t value);

/* The time on a clock_gettime() clock. */
uint64_t now_usec(int clock);
