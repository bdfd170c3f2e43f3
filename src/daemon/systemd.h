#pragma once

/* A task, its gate and its minters as transient services. */

#include "daemon/task.h"

#define START_PATIENCE_USEC (2 * USEC_PER_MINUTE)

/* `startup` becomes the task's UNIT_FD_STARTUP, and `gate` the gate's stdin. The handler gets systemd's answer. */
int systemd_start_task(Task *task, int startup, int gate, sd_bus_message_handler_t handler);
/* Does not wait, and a unit that is gone is no error. */
void systemd_stop_task(sd_bus *bus, const char *id);
