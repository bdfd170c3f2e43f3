#include "gate/dial.h"

#include <http_parser.h>
#include <stdio.h>
#include <time.h>

#include "base/fd.h"
#include "base/timer.h"
#include "gate/race.h"

#define DIAL_TIMEOUT_USEC (30 * USEC_PER_SEC)
/* Behind a proxy, the host's resolver may never answer for an outside name. */
#define PROXIED_LOOKUP_USEC USEC_PER_SEC

struct Dial {
    sd_event *event;
    Resolver *resolver;
    const Egress *egress;
    Target target;
    DialHandler *handler;
    void *userdata;

    sd_event_source *timer;
    bool started;
    Query *query;
    Race *race;

    bool at_proxy; /* the target has passed, and what remains concerns the proxy */
    Target tunnel;
    int proxy_fd;
    sd_event_source *proxy_source;
    http_parser proxy_answer;
};

static void fail(Dial *dial, const char *why) {
    DialResult result = {.fd = -1};

    if (dial->at_proxy)
        snprintf(result.failure, sizeof(result.failure), "proxy %s: %s", target_format(&dial->egress->proxy).text, why);
    else
        snprintf(result.failure, sizeof(result.failure), "%s", why);
    dial->handler(&result, dial->userdata);
}

static int on_proxy_head(http_parser *parser) {
    /* 2 says that another protocol follows, and stops the parser there. */
    return parser->status_code >= 200 ? 2 : 1;
}

/* Takes only the answer from the socket: the server's greeting may be right behind it. */
static int on_proxy_answer(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    static const http_parser_settings settings = {.on_headers_complete = on_proxy_head};
    Dial *dial = userdata;
    http_parser *parser = &dial->proxy_answer;
    char data[4096];

    ssize_t size = recv(fd, data, sizeof(data), MSG_PEEK);
    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size <= 0) {
        fail(dial, size < 0 ? strerror(errno) : "it closed the connection");
        return 0;
    }

    size_t taken = http_parser_execute(parser, &settings, data, (size_t) size);
    if (parser->http_errno != HPE_OK || recv(fd, data, taken, 0) != (ssize_t) taken)
        fail(dial, "its answer is not HTTP");
    else if (parser->upgrade && parser->status_code / 100 != 2) {
        snprintf(data, sizeof(data), "it answered CONNECT with %u %s", parser->status_code,
                 http_status_str(parser->status_code));
        fail(dial, data);
    } else if (parser->upgrade) {
        dial->proxy_source = sd_event_source_disable_unref(dial->proxy_source);
        dial->handler(&(DialResult){TAKE_FD(dial->proxy_fd), dial->tunnel.address}, dial->userdata);
    }
    return 0;
}

static int ask_proxy(Dial *dial, int fd) {
    TargetText authority = target_format(&dial->tunnel);
    char request[2 * sizeof(authority) + 64];

    dial->proxy_fd = fd;
    http_parser_init(&dial->proxy_answer, HTTP_RESPONSE);
    int size =
        snprintf(request, sizeof(request), "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n", authority.text, authority.text);
    ssize_t sent = send(fd, request, (size_t) size, MSG_NOSIGNAL);
    if (sent != size)
        return sent < 0 ? -errno : -EIO;
    return sd_event_add_io(dial->event, &dial->proxy_source, fd, EPOLLIN, on_proxy_answer, dial);
}

static void on_connected(int fd, const Address *address, void *userdata) {
    Dial *dial = userdata;

    if (fd >= 0 && !dial->at_proxy) {
        dial->handler(&(DialResult){fd, *address}, dial->userdata);
        return;
    }
    dial->race = race_free(dial->race);
    int r = fd < 0 ? fd : ask_proxy(dial, fd);
    if (r < 0)
        fail(dial, strerror(-r));
}

static void connect_to(Dial *dial, const Addresses *addresses, uint16_t port) {
    int r = race_new(dial->event, addresses, port, on_connected, dial, &dial->race);
    if (r < 0)
        fail(dial, strerror(-r));
}

static void resolve(Dial *dial, const Target *target, QueryHandler *handler) {
    if (target->address.family) {
        handler(&(Addresses){{target->address}, 1}, NULL, dial);
        return;
    }

    int r = query_new(dial->resolver, target->host, dial->at_proxy, handler, dial, &dial->query);
    if (r < 0)
        fail(dial, strerror(-r));
}

/* The administrator named the proxy, so its addresses need no guard. */
static void on_proxy_resolved(const Addresses *addresses, const char *failure, void *userdata) {
    Dial *dial = userdata;

    dial->query = NULL;
    if (addresses->count == 0)
        fail(dial, failure);
    else
        connect_to(dial, addresses, dial->egress->proxy.port);
}

static void on_target_resolved(const Addresses *addresses, const char *failure, void *userdata) {
    Dial *dial = userdata;
    const Egress *egress = dial->egress;
    uint16_t port = dial->target.port;
    DialResult refusal = {.fd = -1};
    Addresses passed = {0};

    dial->query = NULL;
    for (const Address *address = addresses->items; address < addresses->items + addresses->count; address++) {
        Verdict verdict = egress_decide_address(egress, address, port, address_is_own(address));
        if (verdict_allows(&verdict))
            passed.items[passed.count++] = *address;
        else if (verdict_allows(&refusal.verdict))
            refusal = (DialResult){-1, *address, verdict};
    }

    /* A proxy has rules of its own by name, and may be alone in resolving outside names. So it is given the name,
     * unless it matters which address it would pick. */
    bool by_name = egress->proxy.port > 0 && passed.count == addresses->count && egress->restrict_addresses.count == 0;
    if (by_name || (egress->proxy.port > 0 && passed.count > 0)) {
        dial->tunnel = by_name ? dial->target : target_of_address(&passed.items[0], port);
        dial->at_proxy = true;
        resolve(dial, &egress->proxy, on_proxy_resolved);
    } else if (passed.count > 0)
        connect_to(dial, &passed, port);
    else if (addresses->count > 0)
        dial->handler(&refusal, dial->userdata);
    else
        fail(dial, failure);
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata);

static int on_lookup_overdue(sd_event_source *source, uint64_t now, void *userdata) {
    Dial *dial = userdata;

    int r = timer_set(dial->event, &dial->timer, DIAL_TIMEOUT_USEC, on_timer, dial);
    if (r < 0)
        fail(dial, strerror(-r));
    else if (!dial->at_proxy) {
        query_free(dial->query);
        on_target_resolved(&(Addresses){0}, NULL, dial);
    }
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t now, void *userdata) {
    Dial *dial = userdata;

    bool by_name = dial->egress->proxy.port > 0 && dial->egress->restrict_addresses.count == 0;
    int r = dial->started ? -ETIMEDOUT
                          : timer_set(dial->event, &dial->timer, by_name ? PROXIED_LOOKUP_USEC : DIAL_TIMEOUT_USEC,
                                      by_name ? on_lookup_overdue : on_timer, dial);
    dial->started = true;
    if (r < 0)
        fail(dial, strerror(-r));
    else
        resolve(dial, &dial->target, on_target_resolved);
    return 0;
}

int dial_new(sd_event *event, Resolver *resolver, const Egress *egress, const Target *target, DialHandler *handler,
             void *userdata, Dial **ret) {
    AUTO_FREE Dial *dial = malloc(sizeof(Dial));
    if (!dial)
        return -ENOMEM;
    *dial = (Dial){event, resolver, egress, *target, handler, userdata, .proxy_fd = -1};

    /* A time long past fires on the loop's next turn. */
    int r = sd_event_add_time(event, &dial->timer, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_timer, dial);
    if (r < 0)
        return r;
    *ret = TAKE_PTR(dial);
    return 0;
}

Dial *dial_free(Dial *dial) {
    if (!dial)
        return NULL;
    sd_event_source_disable_unref(dial->timer);
    sd_event_source_disable_unref(dial->proxy_source);
    fd_close(dial->proxy_fd);
    query_free(dial->query);
    race_free(dial->race);
    free(dial);
    return NULL;
}
