#pragma once

/* One end of an inspected connection: what crosses its socket, and the same in the clear. It has no socket. Its owner
 * appends to `wire_in` while channel_wants_wire(), and sends what appears in `wire_out`. */

#include <openssl/ssl.h>

#include "base/buffer.h"

/* No buffer is filled further once it holds this much. It is more than a head. */
#define CHANNEL_ROOM (96 * KIB)

typedef struct Channel {
    Buffer wire_in, wire_out;
    bool wire_ended;  /* set by the owner: nothing more will come */
    bool wire_broken; /* likewise, and not by the peer's choice */
    bool shut;        /* nothing will follow what is in wire_out */
    bool cut;         /* and the peer must not take that for an orderly end */

    SSL *tls; /* NULL in the clear */
    Buffer in, out;
    bool ended;        /* nothing will follow what is in `in` */
    bool closing;      /* nothing will follow what is in `out` */
    char failure[160]; /* why it has ended, unless that was orderly */
} Channel;

void channel_done(Channel *channel);
/* Takes over the SSL, also on failure. The Channel must not move afterwards. */
int channel_start_tls(Channel *channel, SSL *tls);

bool channel_wants_wire(const Channel *channel);
/* Whether the handshake, if there is one, is over. */
bool channel_is_open(const Channel *channel);
/* Whether more should be appended to `out`. */
bool channel_has_room(const Channel *channel);

/* From wire_in to in, and from out to wire_out. Both return whether anything changed. */
bool channel_read(Channel *channel);
bool channel_write(Channel *channel);
/* Frees the buffers that are empty. */
void channel_trim(Channel *channel);
