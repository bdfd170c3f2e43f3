#pragma once

#include "daemon/manager.h"

/* Puts an io.cordon1.Task object on the bus for each task. */
int task_bus_register(Manager *manager);
