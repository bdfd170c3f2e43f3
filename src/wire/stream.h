#pragma once

/* Messages over a stream socket, without an event loop: see link.h for one with. Nothing here blocks unless it takes
 * a time-out. */

#include "wire/message.h"

/* Past this much that the peer has not read, sending gives -ENOBUFS. */
#define STREAM_BACKLOG_MAX (96 * MIB)

typedef struct Stream {
    int fd;
    size_t limit;   /* of a received message's body */
    bool takes_fds; /* if not, the kernel closes whatever descriptors the peer sends */
    bool is_port;   /* a microVM's serial port, opened not to block, in place of a socket */
    Buffer in, out, in_fds, out_fds;
    size_t current_size;
    int fds[MESSAGE_FDS_MAX]; /* those of the current message, to take with TAKE_FD() */
} Stream;

/* Takes over the socket. */
Stream stream_new(int fd, size_t limit, bool takes_fds);
void stream_done(Stream *stream);

/* Queues a message, with copies of the descriptors. */
int stream_queue(Stream *stream, Draft *draft, const int *fds, unsigned fd_count);
/* Sends as much of the queue as the socket takes. */
int stream_flush(Stream *stream);
/* Sends all of it, or gives -ETIMEDOUT. */
int stream_flush_wait(Stream *stream, uint64_t timeout_usec);

/* Reads once. Returns 1, 0 if there was nothing, or -ECONNRESET at the end. */
int stream_fill(Stream *stream);
/* Moves on to the next message that has been read: returns 1, or 0 if there is none. It lasts until the next call of
 * either function. */
int stream_next(Stream *stream, Message *ret);
/* Waits for the next message, and reads nothing beyond it, so that the socket can be handed on. */
int stream_receive(Stream *stream, uint64_t timeout_usec, Message *ret);
