#include "setup/guest/visit.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "machine/plan.h"
#include "unit/layout.h"
#include "wire/addresses.h"

#define BACKLOG 256
#define PORT_PATIENCE_MSEC 30000

int visits_listen(void) {
    struct sockaddr_in address = {AF_INET, htons(GATE_PORT), {inet_addr(TASK_IPV4)}};

    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof(address)) < 0 || listen(fd, BACKLOG) < 0)
        return -errno;
    return TAKE_FD(fd);
}

static int connect_inside(uint16_t port) {
    static const char *const addresses[] = {TASK_SERVER_ADDRESSES};
    const struct addrinfo hints = {AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};

    for (size_t i = 0; i < ELEMENTSOF(addresses); i++) {
        struct addrinfo *to;

        if (getaddrinfo(addresses[i], name_format("%u", port).text, &hints, &to) != 0)
            continue;
        AUTO_CLOSE int fd = socket(to->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        bool connected = fd >= 0 && connect(fd, to->ai_addr, to->ai_addrlen) == 0;
        freeaddrinfo(to);
        if (connected)
            return TAKE_FD(fd);
    }
    return -ECONNREFUSED;
}

static void copy(int from, int to) {
    static char data[STREAM_CHUNK];
    ssize_t n;

    (void) setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    while ((n = read(from, data, sizeof(data))) > 0 && fd_write_all(to, data, (size_t) n) >= 0)
        continue;
    (void) shutdown(to, n == 0 ? SHUT_WR : SHUT_RDWR);
}

static void relay(int visitor) {
    uint16_t port;

    bool has_port = poll(&(struct pollfd){visitor, POLLIN}, 1, PORT_PATIENCE_MSEC) > 0 &&
                    recv(visitor, &port, sizeof(port), MSG_WAITALL) == sizeof(port);
    int server = has_port ? connect_inside(ntohs(port)) : -1;
    pid_t pid = server < 0 ? -1 : fork();
    if (pid < 0)
        (void) setsockopt(visitor, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    else if (pid == 0)
        copy(visitor, server);
    else
        copy(server, visitor);
}

void visit_accept(int listener) {
    struct sockaddr_in from = {0};

    AUTO_CLOSE int visitor = accept4(listener, (struct sockaddr *) &from, &(socklen_t){sizeof(from)}, SOCK_CLOEXEC);
    if (visitor < 0 || from.sin_addr.s_addr != inet_addr(MACHINE_IPV4_ROUTER) || fork() != 0)
        return;
    if (fd_arrange(0, &visitor, 1) >= 0)
        relay(0);
    _exit(EXIT_SUCCESS);
}
