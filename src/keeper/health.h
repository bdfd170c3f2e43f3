#pragma once

#include "keeper/keeper.h"

/* Ends the task if its scratch has failed. A write that the host's disk had no room for fails long after the command
 * was told that it had worked, so no result may go out before this has been asked. */
void health_check(Keeper *keeper);
