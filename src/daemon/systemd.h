#pragma once

/* A task, its gate and its minters as transient services. */

#include "daemon/task.h"

#define START_PATIENCE_USEC (2 * USEC_PER_MINUTE)

/* `startup` becomes the task's UNIT_FD_STARTUP, and `gate` the gate's stdin. The handler gets systemd's answer. */
int systemd_start_task(Task *task, int startup, int gate, sd_bus_message_handler_t handler);
/* How long a task may last if its keeper's clocks fail. */
uint64_t systemd_backstop(const Message *spec);

/* For a standby. The second returns 0, and asks nothing, if the unit has the order's limits already. */
int systemd_restore_priority(Task *task, sd_bus_message_handler_t handler);
int systemd_change_limits(Task *task, const Message *order, sd_bus_message_handler_t handler);
void systemd_describe_task(const Task *task);

/* Does not wait, and a unit that is gone is no error. */
void systemd_stop_task(sd_bus *bus, const char *id);
