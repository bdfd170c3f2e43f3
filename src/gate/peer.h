#pragma once

/* One end of a relayed connection. Events are edge-triggered: the owner's handler moves what it can, and calls
 * peer_again() if it stops early to be fair to others. All peers share one pipe and one buffer, so a connection holds
 * memory only for what its reader has not taken, and nothing more is read for it until that has gone. */

#include <systemd/sd-event.h>

#include "base/buffer.h"

#define PEER_CHUNK_MAX (256 * KIB)
/* How many chunks a handler moves in one turn. */
#define PEER_ROUNDS 8

typedef void PeerHandler(void *userdata);

typedef struct Peer {
    int fd; /* -1 until it is opened; `out` can be filled before */
    sd_event_source *source;
    PeerHandler *handler;
    void *userdata;

    Buffer out;
    uint64_t written;
    bool readable;
    bool ended;  /* nothing more will come from it */
    bool shut;   /* nothing more will go to it */
    bool broken; /* and not by choice */
} Peer;

/* Makes what all peers share. */
int peers_prepare(void);
/* No delay, and probes that find a vanished peer. A listening socket passes them on. */
void socket_tune(int fd);
/* Keeps its buffers from growing to megabytes, which count against the gate's memory. */
void socket_shrink(int fd);

/* Takes over the socket, also on failure. The handler is called soon, and may free the Peer. */
int peer_open(Peer *peer, sd_event *event, int fd, PeerHandler *handler, void *userdata);
void peer_close(Peer *peer);
/* Closes it with a reset, so that a cut stream is not taken for a whole one. */
void peer_reset(Peer *peer);
void peer_again(Peer *peer);

/* Returns how many bytes there are, which last until the next call. */
size_t peer_read(Peer *peer, size_t limit, const char **ret_data);
/* The same, but leaves them to be read. */
size_t peer_peek(Peer *peer, size_t limit, const char **ret_data);
/* Sends after what `out` holds, and keeps there what the socket does not take. */
void peer_write(Peer *peer, const char *data, size_t size);
/* Returns whether it can take more. */
bool peer_flush(Peer *peer);
/* Moves bytes unseen, if `to` can take them. Returns how many. */
size_t peer_splice(Peer *from, Peer *to, size_t limit);
/* Passes on the end of the stream, once all before it is sent. */
void peer_shut(Peer *peer);
/* Passes on an orderly end from one to the other. Returns whether the other has been given all that it can get. */
bool peer_pass_end(const Peer *from, Peer *to);
