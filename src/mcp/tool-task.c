/* The tools for the task as a whole: its snapshots, what has changed in it, and its limits. */

#include <limits.h>

#include "base/text.h"
#include "mcp/capture.h"
#include "mcp/tool.h"
#include "policy/limit.h"
#include "policy/name.h"
#include "trail/json.h"

static const char *name_of(const Request *request) {
    return argument_text(request, "name", "");
}

static void append_snapshot(const json_t *snapshot, Buffer *text) {
    buffer_printf(text, "%s (%s)", member_text(snapshot, "name"),
                  quantity_format_rounded(QUANTITY_SIZE, member_count(snapshot, "size", 0)).text);
}

static void on_snapshot(Request *request, const json_t *results) {
    buffer_append_string(&request->text, "Took the snapshot ");
    append_snapshot(json_array_get(results, 0), &request->text);
    buffer_append_string(&request->text, ".");
    request_finish(request);
}

static void run_snapshot(Request *request) {
    request_call(request, (Call){.member = "Snapshot", .text = name_of(request)}, json_object(), on_snapshot);
}

static void on_rolled_back(Request *request, const json_t *results) {
    request_note(request, "The files are as in the snapshot %s, and every process has been killed.", name_of(request));
    request_finish(request);
}

static void run_rollback(Request *request) {
    request_call(request, (Call){.member = "Rollback", .text = name_of(request), .repeatable = true}, json_object(),
                 on_rolled_back);
}

static void on_snapshots(Request *request, const json_t *results) {
    const json_t *snapshots = json_array_get(results, 0);

    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        append_snapshot(json_array_get(snapshots, i), &request->text);
        buffer_append_string(&request->text, "\n");
    }
    if (json_array_size(snapshots) == 0)
        request_note(request, "There is no snapshot.");
    request_finish(request);
}

static void run_list(Request *request) {
    request_call(request, (Call){.member = "ListSnapshots", .repeatable = true}, NULL, on_snapshots);
}

static void on_removed(Request *request, const json_t *results) {
    request_note(request, "Removed the snapshot %s.", name_of(request));
    request_finish(request);
}

static void run_remove(Request *request) {
    request_call(request, (Call){.member = "RemoveSnapshot", .text = name_of(request)}, NULL, on_removed);
}

static void on_diff(Request *request, const json_t *results) {
    AUTO(capture_done) Capture capture = {.keep = request->server->output_max / 2};
    const json_t *patch = json_array_get(results, 0);

    capture_add(&capture, json_string_value(patch) ?: "", json_string_length(patch));
    if (capture_take(&capture, request->server->output_max, true, &request->text) > 0 ||
        json_is_true(json_object_get(json_array_get(results, 1), "truncated")))
        request_note(request, "[This is cut. Set list to see only the paths, or name a narrower path.]");
    else if (request->text.size == 0)
        request_note(request, "Nothing has changed.");
    request_finish(request);
}

static void run_diff(Request *request) {
    request_call(request, (Call){.member = "ReadDiff", .repeatable = true},
                 json_pack("{ss*,ss*,sb}", "Path", argument_text(request, "path", NULL), "Snapshot",
                           argument_text(request, "snapshot", NULL), "List", argument_flag(request, "list")),
                 on_diff);
}

static void on_properties(Request *request, const json_t *results) {
    static const struct {
        Limit limit;
        const char *usage;
    } rows[] = {
        {LIMIT_RUNTIME, "runtime_usec"},    {LIMIT_IDLE},
        {LIMIT_MEMORY, "memory_current"},   {LIMIT_CPU},
        {LIMIT_PROCESSES, "tasks_current"}, {LIMIT_SCRATCH, "scratch_used"},
        {LIMIT_SNAPSHOTS, "snapshot_used"}, {LIMIT_COMMANDS, "commands"},
    };
    const json_t *task = json_array_get(results, 0);
    Buffer *text = &request->text;

    buffer_printf(text, "The sandbox is cordon task %s, with the profile %s and the image %s. Its state: %s",
                  member_text(task, "Id"), member_text(task, "Profile"), member_text(task, "Image"),
                  member_text(task, "State"));
    if (!isempty(member_text(task, "Result")))
        buffer_printf(text, " (%s)", member_text(task, "Result"));
    buffer_append_string(text, ".\n");

    for (size_t i = 0; i < ELEMENTSOF(rows); i++) {
        const LimitInfo *info = &limit_info[rows[i].limit];
        uint64_t limit = member_number(json_object_get(task, "Limits"), info->name);
        uint64_t used = rows[i].usage ? member_number(json_object_get(task, "Usage"), rows[i].usage) : UNLIMITED;

        buffer_printf(text, "%s limit: %s", info->noun, quantity_format(info->quantity, limit).text);
        if (used != UNLIMITED)
            buffer_printf(text, ", used %s", quantity_format_rounded(info->quantity, used).text);
        buffer_append_string(text, "\n");
    }
    request_finish(request);
}

static void run_status(Request *request) {
    request_call(request,
                 (Call){"org.freedesktop.DBus.Properties", "GetAll", .text = TASK_INTERFACE, .repeatable = true}, NULL,
                 on_properties);
}

/* clang-format off */
#define NAME(description) {"name", PARAMETER_TEXT, description, true, .maximum = NAME_LENGTH_MAX}

const Tool task_tools[] = {
    {"snapshot", "Take a snapshot", run_snapshot, 0,
     "Save all of the sandbox's files, so that rollback can bring them back. Processes and volumes are not saved.",
     {NAME("A new name, of letters, digits, \"_\", \".\" and \"-\".")}},
    {"rollback", "Roll back to a snapshot", run_rollback, TOOL_DESTROYS | TOOL_IDEMPOTENT,
     "Kill every process in the sandbox, and put its files back as they were in a snapshot. The snapshot stays.",
     {NAME("The snapshot.")}},
    {"list_snapshots", "List the snapshots", run_list, TOOL_READS_ONLY, "List the snapshots, with their sizes."},
    {"remove_snapshot", "Remove a snapshot", run_remove, TOOL_DESTROYS | TOOL_IDEMPOTENT,
     "Remove a snapshot, to free its name and its room.", {NAME("The snapshot.")}},
    {"diff", "Show the changes", run_diff, TOOL_READS_ONLY,
     "Show what has changed in the sandbox's files since it started, or since a snapshot, as a git patch. It needs no "
     "repository.",
     {{"path", PARAMETER_TEXT, "Where to look; by default /workspace.", .maximum = PATH_MAX - 1},
      {"snapshot", PARAMETER_TEXT, "Compare with this snapshot.", .maximum = NAME_LENGTH_MAX},
      {"list", PARAMETER_BOOLEAN, "Give one line for each changed path, in place of the patch."}}},
    {"status", "Show the limits", run_status, TOOL_READS_ONLY,
     "Show the sandbox's limits on time, memory, processes and disk, and how much of each is used."},
    {0},
};
/* clang-format on */
