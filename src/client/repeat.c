/* Calls that outlast a restart of cordond. */

#include <time.h>
#include <unistd.h>

#include "base/quantity.h"
#include "client/client.h"

#define RESTART_PATIENCE (60 * USEC_PER_SEC)
/* With a cordond that we have never reached, and that may not be installed. */
#define ABSENCE_PATIENCE (2 * USEC_PER_SEC)

uint64_t retry_delay(Retry *retry) {
    uint64_t now = now_usec(CLOCK_MONOTONIC);

    /* An attempt that lasted this long had reached cordond, so this is a new outage. */
    if (retry->first == 0 || now - retry->latest > RESTART_PATIENCE / 2)
        retry->first = now;
    retry->latest = now;
    if (now - retry->first > RESTART_PATIENCE)
        return 0;
    return MIN(50 * USEC_PER_MSEC + (now - retry->first) / 2, USEC_PER_SEC / 2);
}

static int call_patiently(sd_bus *bus, const char *path, const Call *call, json_t **ret, Error *error);

/* The keeper of a task from before RequestId would ignore it, and knows no ListCommands either. */
static bool may_repeat(sd_bus *bus, const char *path, const Call *call) {
    const Call probe = {.member = "ListCommands", .repeatable = true};

    return sd_bus_is_open(bus) > 0 &&
           (call->repeatable ||
            (call->identified && (!path || call_patiently(bus, path, &probe, NULL, &(Error){0}) >= 0)));
}

static int call_patiently(sd_bus *bus, const char *path, const Call *call, json_t **ret, Error *error) {
    bool was_there = path;
    Retry retry = {0};

    for (uint64_t delay;; usleep((useconds_t) delay)) {
        int r = call_once(bus, path, call, ret, error);
        if (r >= 0 || (r == -EDAEMON ? !may_repeat(bus, path, call) : error->kind != ERROR_RESTARTING))
            return r;

        was_there |= error->kind == ERROR_RESTARTING;
        if ((delay = retry_delay(&retry)) == 0 || (!was_there && retry.latest - retry.first > ABSENCE_PATIENCE))
            return r;
    }
}

static int call_identified(sd_bus *bus, const char *path, const Call *call, json_t **ret, Error *error) {
    json_auto_t *options = json_copy((json_t *) call->options);
    Call copy = *call;
    sd_id128_t id;

    if (sd_id128_randomize(&id) < 0 ||
        (!json_object_get(options, "RequestId") &&
         json_object_set_new(options, "RequestId", json_string(SD_ID128_TO_STRING(id))) < 0))
        return error_oom(error);
    copy.options = options;

    int r = call_patiently(bus, path, &copy, ret, error);
    /* The cordond that runs may still be the one from before an upgrade. */
    if (r < 0 && startswith(error->message, "option RequestId: unknown option"))
        return call_once(bus, path, call, ret, error);
    return r;
}

int manager_call(sd_bus *bus, const Call *call, json_t **ret, Error *error) {
    return (call->identified ? call_identified : call_patiently)(bus, NULL, call, ret, error);
}

int task_call(const Task *task, const Call *call, json_t **ret, Error *error) {
    return (call->identified ? call_identified : call_patiently)(task->bus, task->path, call, ret, error);
}
