#pragma once

/* A Stream on an sd-event loop. Sending never calls a handler, and either handler may free its Link. */

#include <systemd/sd-event.h>

#include "wire/stream.h"

typedef struct Link Link;

/* A negative result closes the Link. */
typedef int LinkMessageHandler(Link *link, const Message *message, void *userdata);
/* Called once, after every message that arrived: with -ECONNRESET if the peer closed, or with the fault. */
typedef void LinkCloseHandler(Link *link, int code, void *userdata);

/* Takes over the socket, also on failure. */
int link_new(sd_event *event, Stream stream, LinkMessageHandler *on_message, LinkCloseHandler *on_close, void *userdata,
             Link **ret);
Link *link_free(Link *link);

/* Sends the Draft and frees its contents. A broken socket is left to the close handler. */
int link_send(Link *link, Draft *draft);
int link_send_fds(Link *link, Draft *draft, const int *fds, unsigned fd_count);
int link_send_error(Link *link, uint64_t id, const Error *error);

Stream *link_stream(Link *link);
