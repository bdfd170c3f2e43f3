/* What another host's cordon-bridge may send to cordonctl -H. */

#include "fuzz.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tunnel/tunnel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int wire[2], bus[2];

    signal(SIGPIPE, SIG_IGN);
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, wire) == 0);
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, bus) == 0);
    Tunnel tunnel = tunnel_new(wire[0], wire[0], NULL);
    require(tunnel_connect(&tunnel, bus[0]) == 0);

    /* The same bytes also stand for what is said to the bus. */
    require(write(bus[1], data, size) >= 0);
    buffer_append(&tunnel.received, data, size);
    int r = tunnel_digest(&tunnel);
    require(r >= 0 || r == -EPROTO || r == -EPROTONOSUPPORT || r == -EMFILE);
    if (r >= 0)
        require(tunnel_step(&tunnel, -1, 0) == 0);

    tunnel_done(&tunnel);
    close(wire[0]);
    close(wire[1]);
    close(bus[1]);
    return 0;
}
