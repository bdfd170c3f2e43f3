#pragma once

#include <systemd/sd-event.h>
#include <time.h>

#include "base/macro.h"

/* Makes the timer if there is none yet, and sets it to fire once after the delay. */
static inline int timer_set(sd_event *event, sd_event_source **timer, uint64_t delay, sd_event_time_handler_t handler,
                            void *userdata) {
    if (!*timer)
        return sd_event_add_time_relative(event, timer, CLOCK_MONOTONIC, delay, USEC_PER_MSEC, handler, userdata);

    int r = sd_event_source_set_time_relative(*timer, delay);
    return r < 0 ? r : sd_event_source_set_enabled(*timer, SD_EVENT_ONESHOT);
}
