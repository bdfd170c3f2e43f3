#pragma once

#include "daemon/manager.h"

/* Puts the io.cordon1.Manager object on the bus. */
int manager_bus_register(Manager *manager);
