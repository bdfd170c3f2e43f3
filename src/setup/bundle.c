#include "setup/bundle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "policy/attachment.h"
#include "setup/root.h"
#include "unit/layout.h"
#include "wire/job.h"
#include "wire/sandbox.h"
#include "wire/tier.h"

/* AddressSanitizer, in the build that the tests use, would refuse to start behind the preloaded library. */
#define INIT_VARIABLE "ASAN_OPTIONS=verify_asan_link_order=0"

/* With a null in place of what could not be made, the array would pass for whole. */
static void append(json_t **array, json_t *item) {
    if (json_array_append_new(*array, item) < 0) {
        json_decref(*array);
        *array = NULL;
    }
}

static void add_place(json_t **mounts, const char *path) {
    append(mounts, json_pack("{s:s,s:s+,s:s,s:[s]}", "type", "bind", "source", BUNDLE_TASK, path, "destination", path,
                             "options", "rbind"));
}

static bool is_attached(const Value *value, Attachment *ret) {
    char path[sizeof(STAGE_TASK) + ATTACHMENT_PATH_MAX];

    if (value->field == FIELD_VOLUME)
        return attachment_parse_volume(value->data, ret, &(Error){0}) >= 0;
    if (value->field != FIELD_READ_ONLY_PATH || attachment_parse_host_path(value->data, ret, &(Error){0}) < 0)
        return false;

    /* An optional one may be missing. */
    struct statx status;
    snprintf(path, sizeof(path), STAGE_TASK "%s", ret->path);
    return statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           (status.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

/* The host has mounted all of it already. gVisor caches a root that cannot change, and has to be told of the places in
 * it that can, since file calls or the host change them behind its back. */
static json_t *list_mounts(const Message *spec) {
    static const char *const places[] = {TASK_WORKSPACE, (TASK_HOME), "/tmp", "/var/tmp", BUNDLE_PROGRAMS};
    json_t *mounts = json_array();
    Attachment attached;

    for (size_t i = 0; i < ELEMENTSOF(places); i++)
        add_place(&mounts, places[i]);
    if (message_flag(spec, FIELD_AS_ROOT))
        add_place(&mounts, TASK_ROOT_HOME);
    FIELD_FOREACH (value, spec)
        if (is_attached(&value, &attached))
            add_place(&mounts, attached.path);

    Name size = name_format("size=%" PRIu64, limits_from_message(spec).of[LIMIT_MEMORY] / 2);
    append(&mounts, json_pack("{s:s,s:s,s:s,s:[s,s]}", "type", "tmpfs", "source", "tmpfs", "destination", "/dev/shm",
                              "options", "mode=1777", size.text));
    return mounts;
}

static json_t *describe_container(const Message *spec) {
    return json_pack("{s:s,s:s,s:{s:s},s:o,s:{s:s,s:[s,s],s:[s,s],s:{s:i,s:i},s:{},s:b}}", "ociVersion", "1.0.2",
                     "hostname", message_text(spec, FIELD_TASK), "root", "path", BUNDLE_TASK, "mounts",
                     list_mounts(spec), "process", "cwd", "/", "args", BUNDLE_PROGRAMS "/cordon-init",
                     tier_name(TIER_GVISOR), "env", "HOME=/", INIT_VARIABLE, "user", "uid", 0, "gid", 0, "capabilities",
                     "noNewPrivileges", true);
}

/* audit/census.c reads these. A point with a string in it is dropped unless that is UTF-8, so only one has any. */
static json_t *list_points(void) {
    static const int returns[] = {
        SYS_execve, SYS_execveat, SYS_clone,
#ifdef SYS_fork
        SYS_fork,   SYS_vfork,
#endif
    };
    json_t *points = json_pack(
        "[{s:s,s:[s]},{s:s,s:[s]},{s:s,s:[s,s]},{s:s,s:[s]}]", "name", "sentry/clone", "context_fields", "group_id",
        "name", "sentry/task_exit", "context_fields", "group_id", "name", "sentry/execve", "context_fields", "group_id",
        "cwd", "name", name_format("syscall/sysno/%d/enter", SANDBOX_CALL_ANNOUNCE).text, "context_fields", "group_id");

    for (size_t i = 0; i < ELEMENTSOF(returns); i++)
        append(&points, json_pack("{s:s}", "name", name_format("syscall/sysno/%d/exit", returns[i]).text));
    return points;
}

/* With so many retries, a process waits for the keeper rather than go unseen. */
static json_t *describe_trace(void) {
    return json_pack("{s:{s:s,s:o,s:[{s:s,s:{s:s,s:i}}]}}", "trace_session", "name", "Default", "points", list_points(),
                     "sinks", "name", "remote", "config", "endpoint", "@" BUNDLE_TRACE_SOCKET, "retries", INT32_MAX);
}

/* Takes over the document. */
static int write_file(const char *root, const char *name, json_t *document, Error *error) {
    AUTO_FREE char *text = json_dumps(document, JSON_COMPACT);

    json_decref(document);
    if (!text)
        return error_set(error, ERROR_FAILED, "cannot describe the task to runsc, which takes only UTF-8 paths");

    int r = file_create(AT_FDCWD, name_format("%s%s", root, name).text, 0644, text, strlen(text));
    return r < 0 ? error_errno(error, r, "cannot write runsc's %s", name) : 0;
}

int bundle_write(const Message *spec, const char *root, Error *error) {
    return write_file(root, "/config.json", describe_container(spec), error)
               ?: write_file(root, BUNDLE_TRACE, describe_trace(), error);
}
