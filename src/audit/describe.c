#include "audit/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/wait.h>

#include "audit/syscalls.h"
#include "base/text.h"

/* Of a command line or a path, in a record's sentence. Its fields have all of it. */
#define SUMMARY_MAX 200
#define CUT_MARK "..."

static const struct {
    const char *operation, *verb, *link;
} changes[SIGHTING_KIND_COUNT] = {
    [SIGHTING_CREATE] = {"create", "created", NULL},
    [SIGHTING_WRITE] = {"write", "wrote to", NULL},
    [SIGHTING_REMOVE] = {"remove", "removed", NULL},
    [SIGHTING_MKDIR] = {"mkdir", "made the directory", NULL},
    [SIGHTING_RMDIR] = {"rmdir", "removed the directory", NULL},
    [SIGHTING_RENAME] = {"rename", "renamed", " to "},
    [SIGHTING_EXCHANGE] = {"exchange", "exchanged", " with "},
    [SIGHTING_LINK] = {"link", "made the hard link", " to "},
    [SIGHTING_SYMLINK] = {"symlink", "made the symbolic link", " to "},
};

bool seen_parse(const void *data, size_t size, Seen *ret) {
    Seen seen;
    size_t at = 0;

    if (size < sizeof(Sighting))
        return false;
    memcpy(&seen.is, data, sizeof(Sighting));

    const char *rest = (const char *) data + sizeof(Sighting);
    size -= sizeof(Sighting);
    for (size_t i = 0; i < SIGHTING_TEXTS; at += seen.is.sizes[i++]) {
        if (seen.is.sizes[i] > size - at || (seen.is.sizes[i] > 0 && rest[at + seen.is.sizes[i] - 1] != 0))
            return false;
        seen.texts[i] = (Span){rest + at, seen.is.sizes[i]};
    }
    if (seen.is.kind >= SIGHTING_KIND_COUNT || seen.is.slot >= FOLD_SLOTS || seen.is.arguments_at > size ||
        seen.is.arguments_size > size - seen.is.arguments_at)
        return false;
    seen.arguments = (Span){rest + seen.is.arguments_at, seen.is.arguments_size};
    *ret = seen;
    return true;
}

static void append_path(Buffer *buffer, const Seen *seen, int text) {
    Span names = seen->texts[text];

    if (seen->is.flags & SIGHTING_CUT(text))
        buffer_append_string(buffer, CUT_MARK);
    if (names.size == 0)
        buffer_append_string(buffer, "/");
    while (names.size > 0) {
        const char *before = memrchr(names.data, 0, names.size - 1), *name = before ? before + 1 : names.data;

        buffer_append_string(buffer, "/");
        buffer_append_string(buffer, name);
        names.size = (size_t) (name - names.data);
    }
}

static const char *string_of(const Seen *seen, int text) {
    return seen->texts[text].size > 0 ? seen->texts[text].data : "";
}

static void append_summary(Buffer *sentence, const Buffer *text) {
    size_t shown = MIN(text->size, SUMMARY_MAX);

    if (shown < text->size)
        shown -= text_incomplete_tail(buffer_data(text), shown);
    buffer_append(sentence, buffer_data(text), shown);
    if (shown < text->size)
        buffer_append_string(sentence, CUT_MARK);
}

static void append_arguments(Buffer *line, Span arguments) {
    AUTO(buffer_done) Buffer words = {0};

    /* The copy ends in a NUL, also if the last word was cut. */
    buffer_append(&words, arguments.data, arguments.size);
    for (size_t at = 0; at < words.size; at += strlen(buffer_data(&words) + at) + 1) {
        if (at > 0)
            buffer_append_string(line, " ");
        text_append_quoted(line, buffer_data(&words) + at);
    }
    line->failed |= words.failed;
}

static Record describe_exec(const Seen *seen, Buffer *sentence) {
    AUTO(buffer_done) Buffer line = {0}, executable = {0}, directory = {0};

    append_arguments(&line, seen->arguments);
    append_path(&executable, seen, 1);
    append_path(&directory, seen, 2);
    buffer_append_string(sentence, " runs ");
    append_summary(sentence, &executable);
    buffer_append_string(sentence, ": ");
    append_summary(sentence, &line);

    Record record = record_new(AUDIT_EXEC, "%s", buffer_data(sentence));
    record_text(&record, "CORDON_PATH", string_of(seen, 0));
    record_text(&record, "CORDON_EXECUTABLE", buffer_data(&executable));
    record_text(&record, "CORDON_ARGV", buffer_data(&line));
    record_text(&record, "CORDON_DIRECTORY", buffer_data(&directory));
    record_number(&record, "CORDON_PID", seen->is.pid);
    if (seen->is.parent > 0)
        record_number(&record, "CORDON_PARENT", seen->is.parent);
    record.truncated |= line.failed || executable.failed || directory.failed;
    record.portion = PORTION_PROGRAMS;
    return record;
}

static Record describe_exit(const Seen *seen, const char *subject) {
    int wait = (int) seen->is.number, signal = WTERMSIG(wait), status = signal ? 128 + signal : WEXITSTATUS(wait);
    Record record = signal ? record_new(AUDIT_EXEC_EXIT, "%s was ended by signal %d.", subject, signal)
                           : record_new(AUDIT_EXEC_EXIT, "%s exited with status %d.", subject, status);

    record_number(&record, "CORDON_PID", seen->is.pid);
    record_number(&record, "CORDON_STATUS", (uint64_t) status);
    if (signal)
        record_number(&record, "CORDON_SIGNAL", (uint64_t) signal);
    record.portion = PORTION_PROGRAMS;
    return record;
}

static void append_repeats(Buffer *sentence, uint64_t repeats) {
    if (repeats > 0)
        buffer_printf(sentence, " %" PRIu64 " more time%s", repeats, repeats == 1 ? "" : "s");
}

static Record describe_syscall(const Seen *seen, Buffer *sentence, uint64_t repeats) {
    bool is_narrow = seen->is.flags & SIGHTING_NARROW;
    int code = (int) MIN(seen->is.error, 4095);
    const char *name = syscall_name(seen->is.number, is_narrow), *answer = code ? strerrorname_np(code) : "none";
    char number[16], unknown[16];

    snprintf(number, sizeof(number), "%" PRIu32, seen->is.number);
    snprintf(unknown, sizeof(unknown), "%d", code);
    const char *rule = syscall_rule(name ?: "", answer ?: "");
    buffer_printf(sentence, " was refused the %ssystem call %s", is_narrow ? "32-bit " : "", name ?: number);
    append_repeats(sentence, repeats);

    Record record = record_new(AUDIT_SYSCALL, "%s: %s.", buffer_data(sentence), rule);
    record_text(&record, "CORDON_SYSCALL", name ?: number);
    record_text(&record, "CORDON_ERRNO", answer ?: unknown);
    record_number(&record, "CORDON_COUNT", repeats ?: 1);
    record_verdict(&record, false, rule);
    /* libc tries clone3 for every thread, and a faked success refuses nothing that the caller will miss. */
    if (code == 0 || (name && streq(name, "clone3")))
        record.priority = LOG_INFO;
    record.portion = PORTION_SYSCALLS;
    return record;
}

static Record describe_change(const Seen *seen, Buffer *sentence, uint64_t repeats) {
    AUTO(buffer_done) Buffer path = {0}, target = {0};
    const char *link = changes[seen->is.kind].link;

    append_path(&path, seen, 0);
    if (seen->is.kind == SIGHTING_SYMLINK)
        buffer_append_string(&target, string_of(seen, 1));
    else if (link)
        append_path(&target, seen, 1);

    buffer_printf(sentence, " %s ", changes[seen->is.kind].verb);
    append_summary(sentence, &path);
    buffer_append_string(sentence, link ?: "");
    append_summary(sentence, &target);
    append_repeats(sentence, repeats);

    Record record = record_new(AUDIT_FILE, "%s.", buffer_data(sentence));
    record_text(&record, "CORDON_OPERATION", changes[seen->is.kind].operation);
    record_text(&record, "CORDON_PATH", buffer_data(&path));
    record_text(&record, "CORDON_TARGET", link ? buffer_data(&target) : NULL);
    record_number(&record, "CORDON_COUNT", repeats ?: 1);
    record.truncated |= path.failed || target.failed;
    record.portion = PORTION_FILES;
    return record;
}

Record seen_describe(const Seen *seen, uint64_t repeats) {
    AUTO(buffer_done) Buffer sentence = {0};
    const Sighting *is = &seen->is;

    if (is->process > 0)
        buffer_printf(&sentence, "Process %" PRIu32, is->process);
    else if (is->handle > 0)
        buffer_printf(&sentence, "Command %" PRIu32, is->handle);
    else
        buffer_append_string(&sentence, "A command");

    Record record = is->kind == SIGHTING_EXEC      ? describe_exec(seen, &sentence)
                    : is->kind == SIGHTING_EXIT    ? describe_exit(seen, buffer_data(&sentence))
                    : is->kind == SIGHTING_SYSCALL ? describe_syscall(seen, &sentence, repeats)
                                                   : describe_change(seen, &sentence, repeats);
    if (is->process > 0)
        record_number(&record, "CORDON_PROCESS", is->process);
    if (is->handle > 0)
        record_number(&record, "CORDON_HANDLE", is->handle);
    record.truncated |=
        (is->flags & (SIGHTING_CUT(0) | SIGHTING_CUT(1) | SIGHTING_CUT(2) | SIGHTING_CUT_ARGUMENTS)) != 0;
    return record;
}
