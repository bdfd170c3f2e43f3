#pragma once

/* The guest's network: one interface with the task's usual addresses, and a default route to QEMU in each family. */

#include "base/error.h"

int interface_raise(Error *error);
