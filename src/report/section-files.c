/* The changed files in the rows that there are. All start as one row, and a row is split into what its directory holds
 * for as long as there is room. */

#include <inttypes.h>

#include "report/section.h"

#define PAGE_ROWS 60
#define EXAMPLES_MAX 200
/* Of the first names in a directory, on its row. */
#define NAMES_SIZE_MAX 32

/* A run of the sorted files that are one row: one file, or those below the first `length` bytes of their paths. */
typedef struct Group {
    size_t first, count, length;
    bool settled;
} Group;

typedef struct Folding {
    const json_t **files;
    Group *groups;
    size_t count, limit;
} Folding;

static const char *path_at(const Folding *folding, size_t index) {
    return member_text(folding->files[index], "path");
}

/* What a directory holds comes right after it. */
static int compare_paths(const void *a, const void *b) {
    const char *x = member_text(*(const json_t *const *) a, "path"),
               *y = member_text(*(const json_t *const *) b, "path");

    for (; *x && *x == *y; x++)
        y++;
    return (*x == '/' ? 1 : (unsigned char) *x) - (*y == '/' ? 1 : (unsigned char) *y);
}

/* That a directory was made goes without saying, if something was then put in it. Returns how many are left. */
static size_t drop_parents(const json_t **files, size_t count) {
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        const json_t *operations = json_object_get(files[i], "operations");
        const char *rest = startswith(member_text(files[i + 1], "path"), member_text(files[i], "path"));

        if (!rest || *rest != '/' || json_array_size(operations) != 1 ||
            !streq(json_string_value(json_array_get(operations, 0)), "mkdir"))
            files[kept++] = files[i];
    }
    return kept;
}

/* The part of a group that starts at a file: the directory that it is in, one level down, or itself. */
static Group part_at(const Folding *folding, const Group *group, size_t index) {
    const char *path = path_at(folding, index), *slash = strchr(path + group->length, '/');
    Group part = {index, 1, slash ? (size_t) (slash + 1 - path) : strlen(path)};

    while (slash && index + part.count < group->first + group->count &&
           strncmp(path_at(folding, index + part.count), path, part.length) == 0)
        part.count++;
    part.settled = part.count == 1;
    return part;
}

/* Replaces a group with its parts, if they find room. */
static void split(Folding *folding, size_t position) {
    Group group = folding->groups[position];
    size_t parts = 0, end = group.first + group.count;

    for (size_t i = group.first; i < end; i += part_at(folding, &group, i).count)
        parts++;
    if (folding->count + parts - 1 > folding->limit) {
        folding->groups[position].settled = true;
        return;
    }

    memmove(folding->groups + position + parts, folding->groups + position + 1,
            (folding->count - position - 1) * sizeof(Group));
    folding->count += parts - 1;
    for (size_t i = group.first; i < end; i += folding->groups[position++].count)
        folding->groups[position] = part_at(folding, &group, i);
}

/* Small groups go first: one file in an odd place says more than the layout of node_modules. */
static void fold(Folding *folding) {
    for (;;) {
        size_t best = SIZE_MAX;

        for (size_t i = 0; i < folding->count; i++)
            if (!folding->groups[i].settled &&
                (best == SIZE_MAX || folding->groups[i].count < folding->groups[best].count))
                best = i;
        if (best == SIZE_MAX)
            return;
        split(folding, best);
    }
}

static void describe_file(Buffer *buffer, const json_t *file) {
    append_list(buffer, json_object_get(file, "operations"));
    if (json_object_get(file, "target"))
        buffer_printf(buffer, " → %s", member_text(file, "target"));
}

static int count_texts(json_t *counts, const json_t *texts) {
    int r = 0;

    for (size_t i = 0; i < json_array_size(texts); i++)
        r |= member_add(counts, json_string_value(json_array_get(texts, i)), 1);
    return r;
}

static void describe_group(Section *section, Row *row, const Folding *folding, const Group *group) {
    json_auto_t *operations = json_object(), *programs = json_object();
    const char *key;
    json_t *value;

    row->examples = json_array();
    for (size_t i = group->first; i < group->first + group->count; i++) {
        AUTO(buffer_done) Buffer changes = {0};

        section->failed |= count_texts(operations, json_object_get(folding->files[i], "operations")) < 0 ||
                           count_texts(programs, json_object_get(folding->files[i], "programs")) < 0;
        if (section->room != ROOM_PAGE || i > group->first + EXAMPLES_MAX)
            continue;
        describe_file(&changes, folding->files[i]);
        section->failed |=
            json_array_append_new(row->examples, i == group->first + EXAMPLES_MAX
                                                     ? json_sprintf("and %zu more", group->count - EXAMPLES_MAX)
                                                     : json_sprintf("%s  (%s)", path_at(folding, i) + group->length,
                                                                    buffer_data(&changes))) < 0;
    }

    buffer_printf(&row->cells[0], "%.*s**", (int) group->length, path_at(folding, group->first));
    for (size_t i = group->first; i < group->first + group->count;) {
        Group part = part_at(folding, group, i);

        if (row->cells[0].size > group->length + NAMES_SIZE_MAX) {
            buffer_append_string(&row->cells[0], " …");
            break;
        }
        buffer_printf(&row->cells[0], "%s%.*s", i == group->first ? "  " : " ", (int) (part.length - group->length),
                      path_at(folding, i) + group->length);
        i += part.count;
    }
    append_count(&row->cells[1], group->count, "path");
    const char *separator = ": ";
    json_object_foreach(operations, key, value) {
        buffer_printf(&row->cells[1], "%s%" PRIu64 " %s", separator, (uint64_t) json_integer_value(value), key);
        separator = ", ";
    }
    json_object_foreach(programs, key, value) if (row->cells[2].size < 80)
        buffer_printf(&row->cells[2], "%s%s", row->cells[2].size > 0 ? ", " : "", key);
}

void section_files(Section *section, const json_t *report) {
    const json_t *list = json_object_get(report, "files");
    size_t count = json_array_size(list), limit = MIN(section->limit, PAGE_ROWS);
    AUTO_FREE const json_t **files = calloc(count + 1, sizeof(void *));
    AUTO_FREE Group *groups = calloc(limit, sizeof(Group));
    Folding folding = {files, groups, 1, limit};

    if (json_object_get(report, "start_usec") && !member_is(report, "audit", "full") &&
        !member_is(report, "audit", "strict"))
        section->empty = "not watched at this task's audit level";
    section->failed |= !files || !groups;
    if (section->failed || count == 0)
        return;

    for (size_t i = 0; i < count; i++)
        files[i] = json_array_get(list, i);
    qsort(files, count, sizeof(void *), compare_paths);
    size_t kept = drop_parents(files, count);
    groups[0] = (Group){0, kept, 0, kept == 1};
    fold(&folding);

    for (const Group *group = groups; group < groups + folding.count; group++) {
        Row *row = section_row(section, TONE_FILE);

        if (group->count > 1) {
            describe_group(section, row, &folding, group);
            continue;
        }
        buffer_append_string(&row->cells[0], path_at(&folding, group->first));
        describe_file(&row->cells[1], files[group->first]);
        append_list(&row->cells[2], json_object_get(files[group->first], "programs"));
    }
    append_count(&section->subtitle, count, "path");
}
