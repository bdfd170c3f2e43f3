#pragma once

/* Carries connections to a bus over one byte stream, such as ssh's, with the descriptors that their messages hold.
 *
 * Each connection and each descriptor is a channel with a window of its own, so one that stalls holds up no other. A
 * descriptor arrives as one end of a new pipe or socket pair. Nothing of D-Bus is read but where a message begins, so
 * the bus authenticates the user of the serving end as it does any other. Neither end trusts the other, and only the
 * serving end opens a connection. */

#include <sys/types.h>

#include "base/buffer.h"

/* Three pipes for each command that cordon-mcp may have, and below the usual limit of 1024 descriptors. */
#define TUNNEL_CHANNELS_MAX 640
#define TUNNEL_WINDOW ((uint32_t) MIB)

typedef struct Channel Channel;

typedef struct Tunnel {
    int input, output;    /* borrowed, and non-blocking; they may be the same */
    const char *bus_path; /* at the serving end alone */
    Buffer received, sending;
    bool is_greeted; /* the serving end has spoken, and runs as `uid` */
    uid_t uid;
    uint32_t last_id;
    Channel *channels[TUNNEL_CHANNELS_MAX];
} Tunnel;

/* With a path, the serving end. The process must ignore SIGPIPE. */
Tunnel tunnel_new(int input, int output, const char *bus_path);
void tunnel_done(Tunnel *tunnel);

/* Joins a socket, which it takes over, to the other end's bus. */
int tunnel_connect(Tunnel *tunnel, int fd);
/* Waits as poll() does, and moves what can be moved. Returns 1 if `other`, which may be -1, is readable. -ECONNRESET at
 * the end of the stream, -EPROTONOSUPPORT if that does not begin with our version's greeting, and otherwise -EPROTO. */
int tunnel_step(Tunnel *tunnel, int other, int timeout_msec);
/* Acts on the whole frames in `received`. */
int tunnel_digest(Tunnel *tunnel);
/* Whether all connections have ended at this end, and all that they said has been sent. */
bool tunnel_is_quiet(const Tunnel *tunnel);
