#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "client/output.h"
#include "ctl/changes.h"
#include "ctl/verbs.h"
#include "snapshot/change.h"

/* Tabs stay, as they indent code and hide nothing. */
static void print_visibly(const Buffer *patch) {
    AUTO(buffer_done) Buffer line = {0};
    const char *end = buffer_data(patch) + patch->size;

    for (const char *part = buffer_data(patch), *stop; part < end; part = stop + 1) {
        stop = part + strcspn(part, "\t\n");
        buffer_truncate(&line, 0);
        text_append_escaped(&line, part, (size_t) (stop - part));
        fputs(buffer_data(&line), stdout);
        if (stop < end)
            fputs(*stop == '\t' ? "\t" : *stop == '\n' ? "\n" : "\\x00", stdout);
    }
}

static const char *type_name(mode_t mode) {
    return mode == 0       ? NULL
           : S_ISREG(mode) ? "file"
           : S_ISDIR(mode) ? "directory"
           : S_ISLNK(mode) ? "symlink"
                           : "other";
}

static json_t *mode_value(mode_t mode) {
    return mode == 0 ? json_null() : json_integer(mode & ALLPERMS);
}

static void print_as_json(const Change *change) {
    AUTO(buffer_done) Buffer quoted = {0};

    change_quote(&quoted, "", change->path);
    json_auto_t *object =
        json_pack("{so ss ss ss? ss? so so so ss?}", "id", json_text(change->path), "quoted", buffer_data(&quoted),
                  "change", change_kind_name(change->kind), "type", type_name(change->new_mode), "old_type",
                  type_name(change->old_mode), "mode", mode_value(change->new_mode), "old_mode",
                  mode_value(change->old_mode), "size", json_quantity(change->size), "omitted",
                  change->omission == OMISSION_NONE ? NULL : omission_name(change->omission));
    print_json(object);
}

static void print_as_text(const Change *change) {
    mode_t old = change->old_mode, new = change->new_mode;
    AUTO(buffer_done) Buffer notes = {0};

    if (change->kind == CHANGE_TYPE)
        buffer_printf(&notes, "  (%s to %s)", type_name(old), type_name(new));
    else if (old != 0 && new != 0 && old != new && change->kind != CHANGE_UNKNOWN)
        buffer_printf(&notes, "  (%o to %o)", old & ALLPERMS, new &ALLPERMS);
    else if (S_ISLNK(new ?: old))
        buffer_append_string(&notes, "  (symlink)");
    if (change->omission != OMISSION_NONE)
        buffer_printf(&notes, "  [not in a patch: %s]", omission_phrase(change->omission));
    print_line("%-8s  %s%s%s", change_kind_name(change->kind), change->path, S_ISDIR(new ?: old) ? "/" : "",
               buffer_data(&notes));
}

static int print_list(Buffer *list, bool json, Error *error) {
    AUTO(buffer_done) Buffer path = {0};
    char *rest = list->size > 0 ? list->memory + list->start : NULL;
    Change change;

    for (const char *line; !isempty(rest) && (line = strsep(&rest, "\n"));) {
        int r = change_parse(line, &path, &change);
        if (r < 0)
            return error_errno(error, r, "cannot read the list of changes");
        (json ? print_as_json : print_as_text)(&change);
    }
    return 0;
}

int verb_diff(const Arguments *arguments, Error *error) {
    AUTO(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    AUTO(buffer_done) Buffer changes = {0};
    bool as_list = arguments->list || arguments->json;
    Task task;

    if (as_list && arguments->patch)
        return error_set(error, ERROR_INVALID_ARGUMENT, "--patch excludes --list and --json");
    if (json_object_set_new(arguments->command_options, "List", json_boolean(as_list)) < 0)
        return error_oom(error);
    int r = client_connect(&bus, error)
                ?: task_find(bus, arguments->operands[0], &task, error)
                ?: changes_fetch(&task, arguments->command_options, &changes, error);
    if (r < 0 || as_list)
        return r < 0 ? r : print_list(&changes, arguments->json, error);

    if (isatty(STDOUT_FILENO))
        print_visibly(&changes);
    else
        fwrite(buffer_data(&changes), 1, changes.size, stdout);
    fflush(stdout);
    changes_warn(&changes);
    return 0;
}
