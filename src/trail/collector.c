#include "trail/collector.h"

#include "base/fd.h"
#include "base/strv.h"
#include "base/text.h"

size_t collector_machine_of(const char *file, const char **ret) {
    const char *machine = startswith(file, "remote-"), *suffix = strrchr(file, '.');

    if (!machine || !suffix || !(streq(suffix, ".journal") || streq(suffix, ".journal~")))
        return 0;

    /* A rotated file has "@" and numbers before its suffix. A certificate's name may have an "@" too. */
    const char *at = strrchr(machine, '@');
    bool is_rotated = at && suffix - at > 32 && at + 1 + strspn(at + 1, DIGITS "abcdef-") == suffix;
    *ret = machine;
    return (size_t) ((is_rotated ? at : suffix) - machine);
}

static int list_files(const char *directory, char ***ret, Error *error) {
    int r = directory_list(directory, ret);

    return r < 0 ? error_errno(error, r, "cannot read the journal in %.500s", directory) : 0;
}

int collector_machines(const char *directory, char ***ret, Error *error) {
    AUTO(strv_freep) char **files = NULL, **machines = NULL;
    const char *start;

    int r = list_files(directory, &files, error);
    if (r < 0)
        return r;
    STRV_FOREACH (file, files) {
        size_t length = collector_machine_of(*file, &start);
        if (length == 0)
            continue;

        AUTO_FREE char *machine = strndup(start, length);
        if (!machine || (!strv_contains(machines, machine) && strv_append(&machines, machine) < 0))
            return error_oom(error);
        if (strv_length(machines) > COLLECTOR_MACHINES_MAX)
            return error_set(error, ERROR_LIMIT_EXCEEDED,
                             "%.500s has the files of more than %d machines; use --machine", directory,
                             COLLECTOR_MACHINES_MAX);
    }
    *ret = TAKE_PTR(machines);
    return 0;
}

int collector_open(const char *directory, const char *machine, sd_journal **ret, Error *error) {
    AUTO(strv_freep) char **files = NULL, **paths = NULL;
    const char *start;

    int r = list_files(directory, &files, error);
    if (r < 0)
        return r;
    STRV_FOREACH (file, files) {
        AUTO(buffer_done) Buffer path = {0};

        size_t length = collector_machine_of(*file, &start);
        if (length == 0 || length != strlen(machine) || !startswith(start, machine))
            continue;
        buffer_printf(&path, "%s/%s", directory, *file);
        if (path.failed)
            return error_oom(error);

        /* One file that is damaged would fail them all. What it held shows as a gap. */
        AUTO(sd_journal_closep) sd_journal *alone = NULL;
        r = sd_journal_open_files(&alone, (const char *[]){buffer_data(&path), NULL}, 0);
        if (r < 0 && r != -EBADMSG && r != -ENODATA && r != -ENOENT)
            return error_errno(error, r, "cannot read %.500s", buffer_data(&path));
        if (r >= 0 && strv_append(&paths, buffer_data(&path)) < 0)
            return error_oom(error);
    }
    if (!paths)
        return error_set(error, ERROR_NO_SUCH_TASK, "%.500s has no journal of a machine \"%.200s\"", directory,
                         machine);
    r = sd_journal_open_files(ret, (const char **) paths, 0);
    return r < 0 ? error_errno(error, r, "cannot read the journal of %.200s", machine) : 0;
}
