/* cordond: the D-Bus API. It runs as root, for systemd to take its orders, and without capabilities. */

#include <signal.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#include "config.h"
#include "daemon/manager.h"

int main(int argc, char **argv) {
    AUTO(manager_done) Manager manager = {0};
    Error error;

    if (argc > 1) {
        puts("cordond " CORDON_VERSION "\nThe system bus starts this daemon when it is needed. See io.cordon1(5).");
        return streq(argv[1], "--help") || streq(argv[1], "--version") ? EXIT_SUCCESS : EXIT_FAILURE;
    }

    (void) signal(SIGPIPE, SIG_IGN);
    if (manager_start(&manager, &error) < 0) {
        log_warning("%s", error.message);
        return EXIT_FAILURE;
    }

    (void) sd_notify(false, "READY=1");
    int r = sd_event_loop(manager.event);
    if (r < 0)
        log_warning("The event loop failed: %s", strerror(-r));
    return r == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
