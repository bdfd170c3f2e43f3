/* The process tree. Its roots are the commands. The children of a node that ran the same program are one node, so a
 * build of thousands of files is a few lines. A process that executes again hangs below what it was. */

#include "report/summary.h"

#define DEPTH_MAX 32
/* The children of a node are searched one by one. */
#define CHILDREN_MAX 512

static json_t *command_of(Summary *summary, const json_t *record) {
    const char *handle = member_text(record, "handle");
    json_t *command = json_object_get(json_object_get(summary->indexes, "commands"), handle);

    if (!command) {
        command = summary_item(summary, "commands", handle, record);
        summary_copy_number(summary, command, record, "handle");
    }
    return command;
}

void tree_add_command(Summary *summary, const json_t *record) {
    json_t *command = command_of(summary, record);

    summary_copy_text(summary, command, record, "argv");
    summary_copy_text(summary, command, record, "caller");
}

void tree_end_command(Summary *summary, const json_t *record) {
    json_t *command = command_of(summary, record);

    summary_copy_text(summary, command, record, "result");
    summary_copy_text(summary, command, record, "limit");
    summary_copy_number(summary, command, record, "status");
    summary_copy_number(summary, command, record, "wall_usec");
    if (command)
        (void) json_object_set(command, "last_usec", json_object_get(record, "time_usec"));
}

/* A task chooses argv[0] freely, so the name is the file's. */
static const char *program_of(const json_t *record) {
    const char *path = member_text(record, "path"), *executable = member_text(record, "executable");

    if (!isempty(executable) && (isempty(path) || startswith(path, "/dev/fd/") || startswith(path, "/proc/")))
        path = executable;
    return isempty(basename(path)) ? "?" : basename(path);
}

static json_t *child_of(Summary *summary, json_t *parent, const char *program) {
    json_t *children = json_object_get(parent, "children"), *child;
    uint64_t depth = member_count(parent, "depth", 0) + 1;
    size_t i;

    json_array_foreach(children, i, child) if (member_is(child, "program", program)) return child;
    if (depth > DEPTH_MAX || json_array_size(children) >= CHILDREN_MAX || summary->nodes >= SUMMARY_ITEMS_MAX)
        return NULL;

    summary->nodes++;
    if (!children && json_object_set_new(parent, "children", children = json_array()) < 0)
        children = NULL;
    child = json_pack("{s:s,s:o}", "program", program, "depth", json_quantity(depth));
    if (json_array_append_new(children, child) < 0) {
        summary->failed = true;
        return NULL;
    }
    return child;
}

void tree_add_exec(Summary *summary, const json_t *record) {
    const char *process = member_text(record, "process"), *program = program_of(record);
    json_t *parent = json_object_get(summary->processes, process)
                         ?: json_object_get(summary->processes, member_text(record, "parent"));
    json_t *node = parent ?: command_of(summary, record);

    if (node && !parent && !json_object_get(record, "parent") && !json_object_get(node, "program"))
        summary->failed |= json_object_set_new(node, "program", json_string(program)) < 0;
    else {
        node = node ? child_of(summary, node, program) : NULL;
        summary_count(summary, node ?: json_object_get(summary->report, "omitted"), node ? "count" : "programs", 1);
        summary_note(summary, node, "examples", member_text(record, "argv"));
    }
    summary->failed |= node && json_object_set(summary->processes, process, node) < 0;
}

void tree_end_exec(Summary *summary, const json_t *record) {
    json_t *node = json_object_get(summary->processes, member_text(record, "process"));

    /* A command has a record of its own for that. */
    if (!json_object_get(node, "depth") || member_count(record, "status", 0) == 0)
        return;
    summary_count(summary, node, "failures", 1);
    summary_copy_number(summary, node, record, "status");
}
