#include "client/create.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/strv.h"
#include "client/transfer.h"

int task_check_arguments(const Arguments *arguments, Error *error) {
    if (arguments->excludes && !arguments->copy_in)
        return error_set(error, ERROR_INVALID_ARGUMENT, "--exclude applies to --copy-in, which was not given");

    STRV_FOREACH (path, arguments->copy_in) {
        AUTO_CLOSE int fd = open(*path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(error, errno, "--copy-in: cannot read %s", *path);
    }
    return 0;
}

int task_create(sd_bus *bus, const Arguments *arguments, bool bound, Task *ret, Error *error) {
    json_auto_t *options = json_copy(arguments->task_options), *reply = NULL;

    if (!options || (bound && json_object_set_new(options, "BindToCaller", json_true()) < 0))
        return error_oom(error);
    int r = manager_call(
        bus, &(Call){.member = "CreateTask", .text = arguments->profile ?: "", .options = options, .identified = true},
        &reply, error);
    if (r < 0)
        return r;
    *ret = task_at(bus, json_string_value(json_array_get(reply, 0)), json_string_value(json_array_get(reply, 1)));
    return 0;
}

int task_copy_in(const Task *task, const Arguments *arguments, Error *error) {
    STRV_FOREACH (directory, arguments->copy_in) {
        int r = transfer_workspace(task, *directory, arguments->excludes, error);
        if (r < 0) {
            error_prefix(error, "--copy-in");
            return r;
        }
    }
    return 0;
}
