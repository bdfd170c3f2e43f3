#pragma once

/* Asks polkit for a connection's roles, and NSS for its user's name and groups, without waiting for either. A user has
 * one check under way at a time, so that nobody's connections crowd out another's. Root is never checked. */

#include "daemon/peer.h"

/* Whether the Peer's Standing is recent, and says whether it has each of those roles. If not, a check is begun as soon
 * as there is room, and the reception is woken at its end. */
bool authority_knows(Peer *peer, Role roles);
/* Gives up a check of the Peer. */
void authority_forget(Peer *peer);
/* The Error for someone who has none of those roles. */
int authority_deny(const Peer *peer, Role roles, Error *error);
