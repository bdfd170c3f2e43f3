#pragma once

#include <systemd/sd-event.h>

#include "base/macro.h"

/* Makes the handler run once, after the delay, in place of whatever *timer was set to. UNLIMITED means never. Free it
 * with sd_event_source_disable_unref(). */
int timer_set(sd_event *event, sd_event_source **timer, uint64_t delay, sd_event_time_handler_t handler,
              void *userdata);
