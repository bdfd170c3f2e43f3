/* cordon-bridge, which "cordonctl -H" runs through ssh: the serving end of a tunnel to the system bus, on stdin and
 * stdout. It has no more rights than its user. */

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "tunnel/tunnel.h"

#define SYSTEM_BUS "/run/dbus/system_bus_socket"
#define EXIT_CORDON 125

int main(int argc, char **argv) {
    if (argc > 1 || isatty(STDIN_FILENO)) {
        fputs("cordon-bridge: this is run by \"cordonctl -H\"; see cordon-bridge(1)\n", stderr);
        return EXIT_CORDON;
    }
    signal(SIGPIPE, SIG_IGN);

    AUTO(tunnel_done) Tunnel tunnel = tunnel_new(STDIN_FILENO, STDOUT_FILENO, SYSTEM_BUS);
    int r = fd_set_nonblocking(STDIN_FILENO) ?: fd_set_nonblocking(STDOUT_FILENO);
    while (r >= 0)
        r = tunnel_step(&tunnel, -1, -1);
    if (r == -ECONNRESET)
        return 0;
    fprintf(stderr, "cordon-bridge: cannot relay to " SYSTEM_BUS ": %s\n", strerror(-r));
    return EXIT_CORDON;
}
