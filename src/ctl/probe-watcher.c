#include "ctl/probe-watcher.h"

#include <unistd.h>

#include "client/client.h"
#include "unit/watcher.h"

static int ask(sd_bus *bus, const char *interface, const char *property, char **ret) {
    return sd_bus_get_property_string(bus, "org.freedesktop.systemd1",
                                      "/org/freedesktop/systemd1/unit/cordon_2dwatch_2eservice", interface, property,
                                      NULL, ret);
}

int probe_watcher(const char *subject, Error *finding) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    AUTO_FREE char *loaded = NULL, *active = NULL, *status = NULL;

    int r = client_connect(&bus, finding);
    if (r < 0)
        return r;
    if ((r = ask(bus, "org.freedesktop.systemd1.Unit", "LoadState", &loaded)) < 0 ||
        (r = ask(bus, "org.freedesktop.systemd1.Unit", "ActiveState", &active)) < 0 ||
        (r = ask(bus, "org.freedesktop.systemd1.Service", "StatusText", &status)) < 0)
        return error_errno(finding, r, "cannot ask systemd about " WATCHER_UNIT);

    if (streq(active, "active")) {
        error_format(finding, ERROR_FAILED, "%s", isempty(status) ? "it is loading its programs" : status);
        return isempty(status) || streq(status, WATCHER_STATUS_GOOD) ? 0 : -EIO;
    }
    if (!streq(loaded, "loaded") || !streq(active, "inactive"))
        return error_set(finding, ERROR_FAILED, WATCHER_UNIT " is %s", streq(loaded, "loaded") ? active : loaded);
    if (access(WATCHER_KERNEL_TYPES, F_OK) < 0)
        return error_set(finding, ERROR_FAILED, "the kernel does not describe its types in " WATCHER_KERNEL_TYPES);
    error_format(finding, ERROR_FAILED, "it starts with the first task that needs it");
    return 0;
}
