#pragma once

/* Who is at the other end of a connection over the host's loopback. */

#include <sys/types.h>

/* The user who made the socket at the other end of an IPv4 one. -ENOTCONN if they have closed it. */
int visitor_uid(int connection, uid_t *ret);
/* Whether this kernel can tell, given a socket that listens. */
int visitor_probe(int listener);
