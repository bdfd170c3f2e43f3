/* The process tree in the rows that there are. They go to the latest commands first, and then to one level after
 * another. A row names the programs below it that found none. */

#include <inttypes.h>

#include "report/section.h"

#define NAMES_MAX 4

typedef struct Choice {
    const json_t **nodes;
    size_t count;
} Choice;

typedef struct Hidden {
    uint64_t count;
    const char *names[NAMES_MAX + 1];
} Hidden;

static const json_t *child_at(const json_t *node, size_t index) {
    return json_array_get(json_object_get(node, "children"), index);
}

static bool is_chosen(const Choice *choice, const json_t *node) {
    for (size_t i = 0; i < choice->count; i++)
        if (choice->nodes[i] == node)
            return true;
    return false;
}

/* The summary bounds the depth. */
static void hide(Hidden *hidden, const json_t *node) {
    const char *program = member_text(node, "program");
    size_t slot = 0;

    hidden->count += member_count(node, "count", 0);
    while (slot < NAMES_MAX && hidden->names[slot] && !streq(hidden->names[slot], program))
        slot++;
    hidden->names[slot] = program;
    for (size_t i = 0; child_at(node, i); i++)
        hide(hidden, child_at(node, i));
}

static void describe_command(Row *row, const json_t *command) {
    const char *result = member_text(command, "result");
    uint64_t status = member_count(command, "status", 0);

    buffer_printf(&row->cells[0], "#%" PRIu64, member_count(command, "handle", 0));
    buffer_append_string(&row->cells[1], member_text(command, json_object_get(command, "argv") ? "argv" : "program"));
    row->tone = status == 0 ? TONE_STRONG : TONE_WARN;
    if (isempty(result)) {
        buffer_append_string(&row->cells[2], "no end recorded");
        return;
    }
    buffer_printf(&row->cells[2], streq(result, "exit") ? "%s %" PRIu64 : "%s (%" PRIu64 ")", result, status);
    buffer_printf(&row->cells[2], " after %s",
                  quantity_format_rounded(QUANTITY_TIME, member_count(command, "wall_usec", 0)).text);
}

static void describe_program(Row *row, const json_t *node) {
    uint64_t count = member_count(node, "count", 0), failures = member_count(node, "failures", 0);
    json_t *examples = json_object_get(node, "examples");
    const char *program = member_text(node, "program"), *argv = json_string_value(json_array_get(examples, 0)) ?: "";
    const char *name = argv;

    for (const char *p = argv; *p && *p != ' '; p++)
        if (*p == '/')
            name = p + 1;
    const char *rest = startswith(name, program);

    if (count > 1)
        buffer_printf(&row->cells[0], "%" PRIu64 "×", count);
    /* A program that goes by another name is shown with both. */
    if (rest && (*rest == ' ' || !*rest))
        buffer_append_string(&row->cells[1], name);
    else
        buffer_printf(&row->cells[1], "[%s] %s", program, argv);
    if (json_array_size(examples) > 1) {
        buffer_append_string(&row->cells[1], "  (and others)");
        row->examples = json_incref(examples);
    }
    if (failures > 0 && count > 1)
        buffer_printf(&row->cells[2], "%" PRIu64 " failed", failures);
    else if (failures > 0)
        buffer_printf(&row->cells[2], "exit %" PRIu64, member_count(node, "status", 0));
}

static void add_node(Section *section, const Choice *choice, const json_t *node) {
    Row *row = section_row(section, TONE_PLAIN);
    Hidden hidden = {0};

    row->depth = (unsigned) member_count(node, "depth", 0);
    if (row->depth == 0)
        describe_command(row, node);
    else
        describe_program(row, node);

    for (size_t i = 0; child_at(node, i); i++)
        if (is_chosen(choice, child_at(node, i)))
            add_node(section, choice, child_at(node, i));
        else
            hide(&hidden, child_at(node, i));

    if (hidden.count > 0)
        buffer_printf(&row->cells[2], "%s+%" PRIu64 ":", row->cells[2].size > 0 ? "; " : "", hidden.count);
    for (size_t i = 0; i <= NAMES_MAX && hidden.names[i]; i++)
        buffer_printf(&row->cells[2], " %s", i < NAMES_MAX ? hidden.names[i] : "…");
}

void section_programs(Section *section, const json_t *report) {
    const json_t *commands = json_object_get(report, "commands");
    size_t total = json_array_size(commands), shown = MIN(total, section->limit - section->limit / 3);
    AUTO_FREE const json_t **nodes = calloc(section->limit, sizeof(void *));
    Choice choice = {nodes};

    section->failed |= !nodes;
    if (!nodes || total == 0)
        return;

    while (choice.count < shown) {
        nodes[choice.count] = json_array_get(commands, total - shown + choice.count);
        choice.count++;
    }
    for (size_t next = 0; next < choice.count; next++)
        for (size_t i = 0; choice.count < section->limit && child_at(nodes[next], i); i++)
            nodes[choice.count++] = child_at(nodes[next], i);
    for (size_t i = 0; i < shown; i++)
        add_node(section, &choice, nodes[i]);

    append_count(&section->subtitle, total, "command");
    if (member_count(json_object_get(report, "events"), "exec", 0) > 0) {
        buffer_append_string(&section->subtitle, ", ");
        append_count(&section->subtitle, member_count(json_object_get(report, "events"), "exec", 0), "program");
    }
    if (shown < total) {
        buffer_append_string(&section->footer, "after ");
        append_count(&section->footer, total - shown, "earlier command");
    }
}
