#pragma once

#include "keeper/client.h"

/* Carries out one of cordond's requests. On success it has been answered, or a Call will answer it. */
int request_dispatch(Client *client, const Message *request, Error *error);
