#include "ctl/changes.h"

#include <unistd.h>

#include "base/fd.h"
#include "client/output.h"
#include "snapshot/change.h"

/* What git would apply. */
#define PATCH_MAX GIB
#define WARNINGS_MAX 20

int changes_fetch(const Task *task, const json_t *options, Buffer *ret, Error *error) {
    json_auto_t *none = json_object(), *reply = NULL;
    AUTO(job_done) Job job = JOB_NONE;

    int r = job_start(task, &(Call){.member = "Diff", .options = options}, &job, error);
    if (r < 0)
        return r;
    r = fd_read_all(job.fds[STDOUT_FILENO], ret, PATCH_MAX);
    if (r == -EFBIG)
        return error_set(error, ERROR_LIMIT_EXCEEDED, "the changes take more than 1G; name a narrower --path");
    if (r < 0)
        return error_errno(error, r, "cannot read the changes");

    r = task_call(task, &(Call){.member = "Wait", .handle = &job.handle, .options = none, .repeatable = true}, &reply,
                  error);
    if (r >= 0 && json_integer_value(json_array_get(reply, 0)) != 0)
        return error_set(error, ERROR_FAILED, "the changes were cut short");
    return r;
}

void changes_warn(const Buffer *patch) {
    const char *end = buffer_data(patch) + patch->size;
    size_t count = 0, shown = 0;

    for (const char *line = buffer_data(patch), *stop; line < end; line = stop + 1) {
        const char *rest = startswith(line, OMISSION_PREFIX);

        stop = memchr(line, '\n', (size_t) (end - line)) ?: end;
        count += rest != NULL;
        /* Each commit makes several objects, which would crowd out a hook. */
        if (!rest || shown == WARNINGS_MAX || memmem(rest, (size_t) (stop - rest), " .git/objects/", 14))
            continue;
        say("not in the patch: %.*s", (int) MIN(stop - rest, 1000), rest);
        shown++;
    }
    if (count > shown)
        say("%zu %schange%s not in the patch; its lines that start with \"#\" name them all", count - shown,
            shown > 0 ? "more " : "", count - shown == 1 ? " is" : "s are");
}

int changes_save(const Task *task, const char *path, ResultFile *file, Error *error) {
    json_auto_t *options = json_pack("{ss*}", "Path", path);
    AUTO(buffer_done) Buffer patch = {0};

    int r = options ? changes_fetch(task, options, &patch, error) : error_oom(error);
    if (r < 0)
        return r;
    changes_warn(&patch);
    r = result_file_reclaim(file) ?: fd_write_all(file->fd, buffer_data(&patch), patch.size);
    return r < 0 ? error_errno(error, r, "cannot write %s", file->path) : 0;
}
