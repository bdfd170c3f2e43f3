#include "policy/attachment.h"

#include <stdio.h>

#include "base/strv.h"
#include "base/text.h"
#include "config.h"
#include "policy/name.h"
#include "wire/job.h"

/* Whether a path is a directory, or lies in it. */
static bool is_within(const char *path, const char *directory) {
    const char *rest = startswith(path, directory);

    return rest && (*rest == 0 || *rest == '/');
}

static bool overlap(const char *a, const char *b) {
    return is_within(a, b) || is_within(b, a);
}

static int normalize(const char *text, size_t size, char ret[ATTACHMENT_PATH_MAX], Error *error) {
    AUTO(buffer_done) Buffer path = {0};
    const char *end = text + size;

    if (size == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a path is empty");
    if (text[0] != '/')
        buffer_append_string(&path, TASK_WORKSPACE);
    for (size_t length; text < end; text += length + 1) {
        length = MIN(strcspn(text, "/"), (size_t) (end - text));
        if (length == 2 && startswith(text, ".."))
            return error_set(error, ERROR_INVALID_ARGUMENT, "a path cannot hold \"..\"");
        if (length > 1 || (length == 1 && text[0] != '.'))
            buffer_printf(&path, "/%.*s", (int) MIN(length, ATTACHMENT_PATH_MAX), text);
    }
    if (path.failed)
        return error_oom(error);
    if (path.size == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a path cannot be / itself");
    if (path.size >= ATTACHMENT_PATH_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a path is longer than %d bytes", ATTACHMENT_PATH_MAX - 1);
    memcpy(ret, buffer_data(&path), path.size + 1);
    return 0;
}

static int parse_place(const char *text, size_t size, char ret[ATTACHMENT_PATH_MAX], Error *error) {
    static const char *const reserved[] = {"/proc", "/sys", "/dev"};
    /* The task cannot run without these, but may have more in them. */
    static const char *const needed[] = {"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", "/home", "/var"};

    int r = normalize(text, size, ret, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ELEMENTSOF(reserved); i++)
        if (is_within(ret, reserved[i]))
            return error_set(error, ERROR_INVALID_ARGUMENT, "nothing can be mounted in a task's %s", reserved[i]);
    for (size_t i = 0; i < ELEMENTSOF(needed); i++)
        if (streq(ret, needed[i]))
            return error_set(error, ERROR_INVALID_ARGUMENT, "a task's %s cannot be covered; choose a path in it", ret);
    return 0;
}

int attachment_parse_volume(const char *text, Attachment *ret, Error *error) {
    const char *path = strchrnul(text, ':');
    Attachment volume = {0};
    int r;

    if (!*path++)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not NAME:PATH or NAME:PATH:ro", text);
    snprintf(volume.source, sizeof(volume.source), "%.*s", (int) strcspn(text, ":"), text);

    const char *mode = strchrnul(path, ':');
    if (strchr(volume.source, '/'))
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "\"%.100s\" is a path, not a volume's name; only a profile's ReadOnlyPaths= shows host files",
                         volume.source);
    if ((r = name_check("volume name", volume.source, error)) < 0 ||
        (r = parse_place(path, (size_t) (mode - path), volume.path, error)) < 0)
        return r;
    volume.read_only = strcasecmp(mode, ":ro") == 0;
    if (*mode && !volume.read_only && strcasecmp(mode, ":rw") != 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is neither ro nor rw", mode + 1);
    *ret = volume;
    return 0;
}

int attachment_parse_host_path(const char *text, Attachment *ret, Error *error) {
    static const char *const withheld[] = {"/proc", "/sys", "/dev", CORDON_RUNTIME_DIR};
    Attachment shown = {.read_only = true, .optional = text[0] == '-'};

    text += shown.optional;
    size_t length = strcspn(text, ":");
    const char *path = text[length] ? text + length + 1 : text;
    if (text[0] != '/' || strchr(path, ':'))
        return error_set(error, ERROR_INVALID_ARGUMENT, "\"%.100s\" is not /HOST/PATH or /HOST/PATH:PATH", text);

    int r = normalize(text, length, shown.source, error);
    if (r < 0)
        return r;
    for (size_t i = 0; i < ELEMENTSOF(withheld); i++)
        if (overlap(shown.source, withheld[i]))
            return error_set(error, ERROR_INVALID_ARGUMENT, "the host's %s cannot be shown to a task", withheld[i]);
    r = parse_place(path, strlen(path), shown.path, error);
    if (r >= 0)
        *ret = shown;
    return r;
}

static int add(char ***list, size_t limit, const char *text, Error *error) {
    if (strv_contains(*list, text))
        return 0;
    if (strv_length(*list) >= limit)
        return error_set(error, ERROR_INVALID_ARGUMENT, "a task can have at most %zu", limit);
    return strv_append(list, text) < 0 ? error_oom(error) : 0;
}

int attachment_add_volume(char ***list, const char *text, Error *error) {
    char spelling[sizeof(Attachment) + 8];
    Attachment volume;

    int r = attachment_parse_volume(text, &volume, error);
    if (r < 0)
        return r;
    snprintf(spelling, sizeof(spelling), "%s:%s%s", volume.source, volume.path, volume.read_only ? ":ro" : "");
    return add(list, VOLUMES_PER_TASK_MAX, spelling, error);
}

int attachment_add_host_path(char ***list, const char *text, Error *error) {
    char spelling[sizeof(Attachment) + 8];
    Attachment shown;

    int r = attachment_parse_host_path(text, &shown, error);
    if (r < 0)
        return r;
    snprintf(spelling, sizeof(spelling), "%s%s:%s", shown.optional ? "-" : "", shown.source, shown.path);
    return add(list, READ_ONLY_PATHS_MAX, spelling, error);
}

int attachments_check(char *const *volumes, char *const *host_paths, Error *error) {
    size_t volume_count = strv_length(volumes), count = volume_count + strv_length(host_paths);

    AUTO_FREE Attachment *all = calloc(count + 1, sizeof(Attachment));
    if (!all)
        return error_oom(error);
    for (size_t i = 0; i < count; i++) {
        int r = i < volume_count ? attachment_parse_volume(volumes[i], &all[i], error)
                                 : attachment_parse_host_path(host_paths[i - volume_count], &all[i], error);
        if (r < 0)
            return r;

        for (const Attachment *other = all; other < all + i; other++) {
            if (i < volume_count && streq(other->source, all[i].source))
                return error_set(error, ERROR_INVALID_ARGUMENT, "the volume \"%s\" is attached twice", other->source);
            if (overlap(other->path, all[i].path))
                return error_set(error, ERROR_INVALID_ARGUMENT,
                                 "%.200s at %.200s and %.200s at %.200s overlap; each needs a place of its own",
                                 other->source, other->path, all[i].source, all[i].path);
        }
    }
    return 0;
}
