#pragma once

/* Datagrams on their way to journald: those that it has yet to be sent, and those that it may not have written.
 *
 * journald acknowledges nothing. But it takes one datagram at a time, so once it has taken an empty one, it has written
 * all before that; and each journald makes a socket of its own before it takes any. */

#include <sys/un.h>

#include "base/buffer.h"

typedef struct Spool {
    struct sockaddr_un address;
    int fd;
    Buffer tail;  /* that ends every datagram */
    Buffer queue; /* datagrams, each behind its size */
    uint64_t queued;

    bool tracks, keeps; /* what is unconfirmed; and copies of it */
    Buffer kept;
    uint64_t unconfirmed, before_marker;
    uint64_t reader; /* the journald that they were sent to */
} Spool;

int spool_open(Spool *spool, const char *socket_path);
void spool_done(Spool *spool);

bool spool_push(Spool *spool, const Buffer *datagram);
/* Returns whether the queue is empty. */
bool spool_send(Spool *spool);
/* Forgets what journald has written. If it has been replaced, those that were kept are queued again; and the number of
 * those that were not is returned. */
uint64_t spool_confirm(Spool *spool);
