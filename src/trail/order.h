#pragma once

/* Puts records in the order in which things happened. The keeper writes what the kernel saw a moment later, by when
 * the gate may have written of the connection that the new program made. So the latest records are held back, and one
 * that has the kernel's time moves ahead of those that are younger. */

#include "trail/json.h"

#define ORDER_RECORDS_MAX 512

typedef struct Order {
    struct {
        json_t *record;
        size_t size;
    } held[ORDER_RECORDS_MAX];
    size_t first, count, size;
} Order;

void order_done(Order *order);
/* Whether one must be taken before two more are put. */
bool order_is_full(const Order *order);
/* Takes over the record, which has about that many bytes. */
void order_put(Order *order, json_t *record, size_t size, bool may_move);
/* The oldest, or NULL. */
json_t *order_take(Order *order);
