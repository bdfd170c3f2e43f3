#include "mcp/advice.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"
#include "policy/limit.h"
#include "trail/json.h"

#define ASK "Only the user can raise it"

static const char *const by_limit[][2] = {
    {"TimeoutSec", "It was killed. Pass a larger timeout_seconds, or use start_process for what runs long."},
    {"MemoryMax", "Use less memory: fewer jobs at once, or the data in pieces. " ASK " (--memory)."},
    {"TasksMax", "Run fewer processes and threads at once, and stop those that are left over. " ASK " (--pids)."},
    {"ScratchSize", "Delete files that are not needed, also in /tmp and the home directory. " ASK " (--disk)."},
    {"Quota", "Use less, or try again later."},
};

static const char *const by_error[ERROR_KIND_COUNT] = {
    [ERROR_TASK_FROZEN] = "Nothing can run until a person thaws it: tell the user.",
    [ERROR_LIMIT_EXCEEDED] = "The same call would fail again. If you cannot do with less, tell the user.",
    [ERROR_BUSY] = "Try again shortly, or stop processes that are not needed.",
    [ERROR_NO_SUCH_FILE] = "A relative path is under /workspace.",
    [ERROR_IS_DIRECTORY] = "Use list_directory for a directory.",
    [ERROR_PERMISSION_DENIED] = "You can write under /workspace, /tmp and the home directory.",
    [ERROR_DISK_FULL] = "Delete files that are not needed. Only the user can make the disk larger (--disk).",
    [ERROR_NO_SUCH_SNAPSHOT] = "list_snapshots gives the names.",
    [ERROR_QUOTA_EXCEEDED] = "Try again later, or tell the user.",
    [ERROR_HOST_DISK_FULL] = "Tell the user.",
    [ERROR_RESTARTING] = "The call may or may not have taken effect: check before you repeat it.",
};

static void append_limit(const SandboxFacts *facts, Limit limit, Buffer *text) {
    const LimitInfo *info = &limit_info[limit];

    buffer_printf(text, "%s=%s", info->key,
                  quantity_format(info->quantity, member_number(facts->description, info->name)).text);
}

static void advise_on_end(const SandboxFacts *facts, TaskResult result, Buffer *text) {
    bool by_clock = result == RESULT_TIMEOUT || result == RESULT_IDLE;

    buffer_append_string(text, "The sandbox has ended");
    if (result != RESULT_NONE)
        buffer_printf(text, ": it %s", task_result_phrase(result));
    if (by_clock) {
        buffer_append_string(text, " (");
        append_limit(facts, result == RESULT_IDLE ? LIMIT_IDLE : LIMIT_RUNTIME, text);
        buffer_append_string(text, ")");
    }
    buffer_append_string(text, ". No command can run any more, and trying again will not help. ");
    if (by_clock && facts->result == RESULT_NONE) {
        buffer_append_string(text, "For a short while (");
        append_limit(facts, LIMIT_COLLECT, text);
        buffer_append_string(text, "), read_file and diff still work. ");
    }
    buffer_append_string(text, "Tell the user, who can restart this MCP server to get a new sandbox.\n");
}

/* TaskEnded has no field for the cause, but its message ends with it. */
static TaskResult result_in(const char *message) {
    for (TaskResult result = RESULT_NONE + 1; result < RESULT_COUNT; result++)
        if (streq(strstr(message, task_result_phrase(result)) ?: "", task_result_phrase(result)))
            return result;
    return RESULT_NONE;
}

static void append_sentence(const char *message, Buffer *text) {
    size_t length = strlen(message);

    /* An argument's name keeps its case. */
    if (length > 0 && islower((unsigned char) message[0]) && message[strspn(message, LOWERCASE)] != '_') {
        buffer_printf(text, "%c", toupper((unsigned char) *message++));
        length--;
    }
    text_append_escaped(text, message, length);
    buffer_append(text, ".", length > 0 && message[length - 1] != '.');
}

void advise_on_failure(const SandboxFacts *facts, const Error *failure, Buffer *text) {
    if (task_is_gone(failure) && facts->description) {
        advise_on_end(facts,
                      facts->result
                          ?: failure->kind == ERROR_TASK_ENDED ? result_in(failure->message)
                                                               : 0,
                      text);
        return;
    }

    buffer_append_string(text, facts->description ? "" : "The sandbox could not start. ");
    append_sentence(failure->message, text);
    if (!facts->description)
        buffer_append_string(text, " Tell the user. The next call tries again.");
    else if (by_error[failure->kind])
        buffer_printf(text, " %s", by_error[failure->kind]);
    buffer_append_string(text, "\n");
}

void advise_on_outcome(const SandboxFacts *facts, const json_t *details, Buffer *text) {
    const char *advice = NULL;

    if (json_object_get(details, "task_result")) {
        for (TaskResult result = 0; result < RESULT_COUNT; result++)
            if (member_is(details, "task_result", task_result_name(result)))
                advise_on_end(facts, result, text);
        return;
    }
    if (isempty(member_text(details, "message")))
        return;

    for (size_t i = 0; i < ELEMENTSOF(by_limit); i++)
        if (member_is(details, "limit", by_limit[i][0]))
            advice = by_limit[i][1];
    append_sentence(member_text(details, "message"), text);
    buffer_printf(text, " %s\n", advice ?: ASK ".");
}

void advise_on_blocked(const json_t *details, size_t first, Buffer *text) {
    const json_t *blocked = json_object_get(details, "blocked");

    if (first >= json_array_size(blocked))
        return;
    for (size_t i = first; i < json_array_size(blocked); i++) {
        buffer_append_string(text, "The sandbox ");
        text_append_escaped(text, json_string_value(json_array_get(blocked, i)) ?: "",
                            json_string_length(json_array_get(blocked, i)));
        buffer_append_string(text, ".\n");
    }
    if (json_object_get(details, "blocked_omitted"))
        buffer_printf(text, "It blocked %" PRIu64 " more.\n", member_number(details, "blocked_omitted"));
    buffer_append_string(text, "That is its network policy, not an outage, so do not retry or look for a way around "
                               "it. Do without, or ask the user to allow the host (--allow HOST).\n");
}
