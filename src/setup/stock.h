#pragma once

/* The files that all microVMs start from: see machine/plan.h. */

#include "setup/privilege.h"

/* Brings them up to date, which `user` does, and returns their directory. It is locked until it is closed. */
int stock_open(User user, Error *error);
