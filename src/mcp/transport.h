#pragma once

/* Carries a server's bytes over stdin and stdout. */

#include "mcp/server.h"

/* Runs the event loop until the client is gone or the loop is told to exit. */
int transport_run(Server *server, Error *error);
