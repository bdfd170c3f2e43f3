#include "gate/race.h"

#include "base/fd.h"
#include "base/timer.h"
#include "gate/peer.h"

#define STAGGER_USEC (250 * USEC_PER_MSEC)
/* A further attempt takes the place of the newest, so that on a slow path the first ones still get their time. */
#define LANES 3

typedef struct Lane {
    Race *race;
    int fd;
    sd_event_source *source;
    Address address;
} Lane;

struct Race {
    sd_event *event;
    Addresses untried;
    uint16_t port;
    sa_family_t last_family;
    int last_error;
    Lane lanes[LANES];
    sd_event_source *timer;
    RaceHandler *handler;
    void *userdata;
};

static int advance(Race *race);

static void lane_clear(Lane *lane) {
    lane->source = sd_event_source_disable_unref(lane->source);
    lane->fd = fd_close(lane->fd);
}

static int on_stagger(sd_event_source *source, uint64_t now, void *userdata) {
    Race *race = userdata;

    int r = advance(race);
    if (r < 0)
        race->handler(r, NULL, race->userdata);
    return 0;
}

static int on_connect(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Lane *lane = userdata;
    Race *race = lane->race;
    Address address = lane->address;
    int code = EIO;

    (void) getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof(code)});
    if (code != 0) {
        race->last_error = code;
        lane_clear(lane);
        return on_stagger(NULL, 0, race);
    }

    lane->fd = -1;
    lane_clear(lane);
    race->handler(fd, &address, race->userdata);
    return 0;
}

static Address take_next(Race *race) {
    Addresses *untried = &race->untried;
    size_t i = 0;

    while (i < untried->count && untried->items[i].family == race->last_family)
        i++;
    if (i == untried->count)
        i = 0;

    Address address = untried->items[i];
    memmove(untried->items + i, untried->items + i + 1, (--untried->count - i) * sizeof(Address));
    race->last_family = address.family;
    return address;
}

static int try_next(Race *race) {
    Address address = take_next(race);
    Lane *lane = race->lanes;
    SocketAddress to;

    AUTO_CLOSE int fd = socket(address.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, &to.any, address_to_socket(&address, race->port, &to)) < 0 && errno != EINPROGRESS))
        return -errno;
    socket_tune(fd);

    while (lane->fd >= 0 && lane < race->lanes + LANES - 1)
        lane++;
    lane_clear(lane);
    int r = sd_event_add_io(race->event, &lane->source, fd, EPOLLOUT, on_connect, lane);
    if (r < 0)
        return r;
    lane->fd = TAKE_FD(fd);
    lane->address = address;
    return 0;
}

/* Fails once nothing is under way or left to try. */
static int advance(Race *race) {
    while (race->untried.count > 0) {
        int r = try_next(race);
        if (r >= 0)
            return race->untried.count > 0 ? timer_set(race->event, &race->timer, STAGGER_USEC, on_stagger, race) : 0;
        /* That a family has no route here says less than what another address answered. */
        race->last_error = race->last_error ?: -r;
    }
    for (size_t i = 0; i < LANES; i++)
        if (race->lanes[i].fd >= 0)
            return 0;
    return -(race->last_error ?: EHOSTUNREACH);
}

int race_new(sd_event *event, const Addresses *addresses, uint16_t port, RaceHandler *handler, void *userdata,
             Race **ret) {
    Race *race = malloc(sizeof(Race));
    if (!race)
        return -ENOMEM;

    *race = (Race){.event = event, .untried = *addresses, .port = port, .handler = handler, .userdata = userdata};
    for (size_t i = 0; i < LANES; i++)
        race->lanes[i] = (Lane){race, -1};

    int r = advance(race);
    if (r < 0) {
        race_free(race);
        return r;
    }
    *ret = race;
    return 0;
}

Race *race_free(Race *race) {
    if (!race)
        return NULL;
    for (size_t i = 0; i < LANES; i++)
        lane_clear(&race->lanes[i]);
    sd_event_source_disable_unref(race->timer);
    free(race);
    return NULL;
}
