#pragma once

/* One descriptor at one end of a tunnel. Private to this library. */

#include "tunnel/tunnel.h"

/* Of one message, as dbus-daemon has it. */
#define CHANNEL_FDS_MAX 16
/* Many answers can arrive before the first is passed on. */
#define CHANNEL_MARKS_MAX TUNNEL_CHANNELS_MAX
#define BUS_HEADER_SIZE 16

/* What is done with the descriptor. The values cross the tunnel. */
typedef enum Direction {
    DIRECTION_READ = 1,
    DIRECTION_WRITE = 2,
    DIRECTION_BOTH = 3, /* a socket */
} Direction;

struct Channel {
    uint32_t id;
    int fd;
    bool is_socket, is_bus;

    bool reading;
    uint32_t credit; /* bytes that the other end will take */
    /* Of a bus: the start of the current message or line, and then how much is left of the message. */
    uint8_t head[BUS_HEADER_SIZE];
    size_t head_size;
    uint64_t rest;

    bool writing, ending; /* the latter once `out` holds the last bytes */
    Buffer out;
    uint32_t owed; /* credit for what has been written */
    uint64_t written;
    struct {
        uint64_t position; /* of the byte with which it goes */
        int fd;
    } marks[CHANNEL_MARKS_MAX];
    size_t mark_count;
};

/* Takes over the descriptor, also on failure. */
Channel *channel_new(uint32_t id, int fd, Direction direction, bool is_bus);
Channel *channel_free(Channel *channel);

/* How a descriptor that came in a message is to be used. */
Direction direction_of(int fd);
/* What stands in for such a descriptor at the other end: fds[0] is to be handed on, and fds[1] is the channel's. */
int direction_make_pair(Direction direction, int fds[2]);

/* Reads once, as read() does. From a bus, that is never past the end of a message, and may give descriptors. */
ssize_t channel_read(Channel *channel, char *data, size_t size, int fds[CHANNEL_FDS_MAX], size_t *ret_fd_count);
/* Takes over a descriptor, which will go with the next byte that is added to `out`. */
int channel_attach(Channel *channel, int fd);
/* Writes as much of `out` as the descriptor takes. */
int channel_flush(Channel *channel);
void channel_stop_reading(Channel *channel);
void channel_stop_writing(Channel *channel);
