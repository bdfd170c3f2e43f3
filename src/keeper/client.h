#pragma once

/* A connection from cordond. There is one, but an old one may still be closing when a new one comes. */

#include "keeper/keeper.h"

struct Client {
    Keeper *keeper;
    Link *link;
    TAILQ_ENTRY(Client) entry;
};

int clients_listen(Keeper *keeper);
/* Frees the Draft's contents. */
void clients_broadcast(Keeper *keeper, Draft *draft, bool droppable);
/* Sends what is queued, within a bound, and frees them. */
void clients_close(Keeper *keeper);

/* Whether much that was sent to it is still unread. */
bool client_is_behind(Client *client);
/* Every request gets exactly one of these. */
void client_reply(Client *client, uint64_t id, Draft *draft, const int *fds, unsigned fd_count);
void client_refuse(Client *client, uint64_t id, const Error *error);
