#include "trail/order.h"

#define ORDER_SIZE_MAX (8 * MIB)
#define AT(order, index) ((order)->held[((order)->first + (index)) % ORDER_RECORDS_MAX])

void order_done(Order *order) {
    while (order->count > 0)
        json_decref(order_take(order));
}

bool order_is_full(const Order *order) {
    return order->count + 2 > ORDER_RECORDS_MAX || order->size > ORDER_SIZE_MAX;
}

/* Whatever the clocks say, nothing comes before its task or its command. */
static bool may_pass(const json_t *record, const json_t *earlier) {
    if (member_number(earlier, "time_usec") <= member_number(record, "time_usec"))
        return false;
    return !member_is(earlier, "id", member_text(record, "id")) ||
           !(member_is(earlier, "event", "start") ||
             (member_is(earlier, "event", "command") && member_is(earlier, "handle", member_text(record, "handle"))));
}

void order_put(Order *order, json_t *record, size_t size, bool may_move) {
    size_t index = order->count++;

    for (; may_move && index > 0 && may_pass(record, AT(order, index - 1).record); index--)
        AT(order, index) = AT(order, index - 1);
    AT(order, index).record = record;
    AT(order, index).size = size;
    order->size += size;
}

json_t *order_take(Order *order) {
    if (order->count == 0)
        return NULL;

    json_t *record = AT(order, 0).record;
    order->size -= AT(order, 0).size;
    order->first = (order->first + 1) % ORDER_RECORDS_MAX;
    order->count--;
    return record;
}
