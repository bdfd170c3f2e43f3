#include "base/timer.h"

#include "base/quantity.h"

int timer_set(sd_event *event, sd_event_source **timer, uint64_t delay, sd_event_time_handler_t handler,
              void *userdata) {
    *timer = sd_event_source_disable_unref(*timer);
    if (delay == UNLIMITED)
        return 0;
    /* sd-event's own "now" is when the loop last woke, and its default accuracy a quarter of a second. */
    return sd_event_add_time(event, timer, CLOCK_MONOTONIC, saturating_add(now_usec(CLOCK_MONOTONIC), delay),
                             USEC_PER_MSEC, handler, userdata);
}
