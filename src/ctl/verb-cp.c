#include <signal.h>

#include "client/transfer.h"
#include "ctl/verbs.h"

/* The colon of TASK:PATH, or NULL for a path on the host. "./a:b" is one. */
static const char *find_colon(const char *operand) {
    const char *colon = operand + strcspn(operand, "/:");

    return *colon == ':' && colon > operand ? colon : NULL;
}

int verb_cp(const Arguments *arguments, Error *error) {
    const char *source = arguments->operands[0], *target = arguments->operands[1];
    AUTO(destination_done) Destination destination = {.directory = -1};
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    Task task;

    bool outward = find_colon(source);
    if (outward == (find_colon(target) != NULL))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "exactly one of \"%.200s\" and \"%.200s\" must be TASK:PATH; start a path on the host that "
                         "holds a colon with \"./\"",
                         source, target);

    const char *inside = outward ? source : target, *colon = find_colon(inside), *path = colon[1] ? colon + 1 : ".";
    AUTO_FREE char *name = strndup(inside, (size_t) (colon - inside));
    if (!name)
        return error_oom(error);

    int r = argument_check_text("the path", path, error);
    if (r >= 0 && outward)
        r = destination_open(target, &destination, error);
    if (r >= 0)
        r = client_connect(&bus, error);
    if (r >= 0)
        r = task_find(bus, name, &task, error);
    if (r < 0)
        return r;

    signal(SIGPIPE, SIG_IGN);
    return outward ? transfer_out(&task, path, &destination, arguments->excludes, error)
                   : transfer_in(&task, source, path, arguments->excludes, !arguments->no_baseline, error);
}
