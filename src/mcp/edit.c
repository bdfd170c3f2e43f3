#include "mcp/edit.h"

#include "base/text.h"
#include "mcp/capture.h"

#define PLACES_NAMED 10
#define CONTEXT_LINES 3
#define SHOWN_LINES_MAX 20
#define SHOWN_WIDTH_MAX 200

void edit_done(Edit *edit) {
    buffer_done(&edit->before);
    buffer_done(&edit->after);
}

static size_t count_lines(const char *data, size_t size) {
    size_t count = 0;

    for (size_t i = 0; i < size; i++)
        count += data[i] == '\n';
    return count;
}

static const char *find(const Buffer *contents, const char *from, const Buffer *text) {
    return memmem(from, (size_t) (buffer_data(contents) + contents->size - from), buffer_data(text), text->size);
}

static bool is_bare_line_feed(const char *data, size_t at) {
    return data[at] == '\n' && (at == 0 || data[at - 1] != '\r');
}

static bool has_dos_lines(const Buffer *contents) {
    for (size_t i = 0; i < contents->size; i++)
        if (is_bare_line_feed(buffer_data(contents), i))
            return false;
    return memchr(buffer_data(contents), '\n', contents->size);
}

static void give_dos_lines(Buffer *text) {
    Buffer converted = {.failed = text->failed};

    for (size_t i = 0; i < text->size; i++) {
        buffer_append(&converted, "\r", is_bare_line_feed(buffer_data(text), i));
        buffer_append(&converted, buffer_data(text) + i, 1);
    }
    buffer_done(text);
    *text = converted;
}

static bool is_blank(char c) {
    return c && strchr(WHITESPACE, c);
}

static void append_without_blanks(Buffer *squeezed, const Buffer *text) {
    for (size_t i = 0; i < text->size; i++)
        buffer_append(squeezed, buffer_data(text) + i, !is_blank(buffer_data(text)[i]));
}

/* Wrong indentation is the usual cause. */
static int refuse_absent(const Edit *edit, const Buffer *contents, Error *error) {
    AUTO(buffer_done) Buffer squeezed = {0}, wanted = {0};
    const char *data = buffer_data(contents);

    append_without_blanks(&squeezed, contents);
    append_without_blanks(&wanted, &edit->before);
    const char *near = wanted.size > 0 ? find(&squeezed, buffer_data(&squeezed), &wanted) : NULL;
    if (!near)
        return error_set(error, ERROR_INVALID_ARGUMENT,
                         "old_string is not in the file; read the file again, and copy the text exactly");

    size_t at = 0;
    for (const char *seen = buffer_data(&squeezed); seen < near || is_blank(data[at]); at++)
        seen += !is_blank(data[at]);
    return error_set(error, ERROR_INVALID_ARGUMENT,
                     "old_string is not in the file, but the text at line %zu differs from it only in white space; "
                     "copy its spaces, tabs and line ends exactly",
                     count_lines(data, at) + 1);
}

/* Matches that overlap count, since either could be meant. */
static int check_unique(const Edit *edit, const Buffer *contents, const char *first, Error *error) {
    AUTO(buffer_done) Buffer places = {0};
    const char *counted = buffer_data(contents), *at = first;
    size_t count = 0, line = 1;

    for (; at && count < PLACES_NAMED; counted = at, at = find(contents, at + 1, &edit->before)) {
        line += count_lines(counted, (size_t) (at - counted));
        buffer_printf(&places, "%s%zu", count++ > 0 ? ", " : "", line);
    }
    if (count == 1)
        return 0;
    return error_set(error, ERROR_INVALID_ARGUMENT,
                     "old_string occurs %s%zu times, at lines %s%s; add the text around it to make it unique, or set "
                     "replace_all",
                     at ? "more than " : "", count, buffer_data(&places), at ? " and on" : "");
}

static void show_change(const Buffer *contents, size_t at, size_t length, Buffer *report) {
    const char *data = buffer_data(contents), *end = data + contents->size;
    size_t changed = count_lines(data, at) + 1, first = changed - MIN(changed - 1, CONTEXT_LINES);
    size_t last = changed + count_lines(data + at, length) + CONTEXT_LINES;

    for (size_t line = 1; data < end && line <= last && line < first + SHOWN_LINES_MAX; line++) {
        const char *stop = memchr(data, '\n', (size_t) (end - data)) ?: end;
        size_t width = MIN((size_t) (stop - data), SHOWN_WIDTH_MAX);

        if (line >= first) {
            buffer_printf(report, "%6zu\t", line);
            text_append_readable(report, data, width - text_incomplete_tail(data, width));
            buffer_append_string(report, data + width < stop ? " [... cut]\n" : "\n");
        }
        data = stop + (stop < end);
    }
}

int edit_apply(Edit *edit, const Buffer *contents, Buffer *ret, Buffer *ret_report, Error *error) {
    const char *data = buffer_data(contents), *rest = data;
    size_t count = 0;

    if (has_dos_lines(contents)) {
        give_dos_lines(&edit->before);
        give_dos_lines(&edit->after);
    }
    if (edit->before.failed || edit->after.failed)
        return error_oom(error);
    if (edit->before.size == 0)
        return error_set(error, ERROR_INVALID_ARGUMENT, "old_string is empty; write_file creates a file or appends");
    if (edit->before.size == edit->after.size && find(&edit->after, buffer_data(&edit->after), &edit->before))
        return error_set(error, ERROR_INVALID_ARGUMENT, "old_string and new_string are the same");

    const char *first = find(contents, data, &edit->before);
    if (!first)
        return refuse_absent(edit, contents, error);
    if (!edit->all && check_unique(edit, contents, first, error) < 0)
        return -EINVAL;

    for (const char *at = first; at && ret->size <= EDIT_SIZE_MAX; at = find(contents, rest, &edit->before), count++) {
        buffer_append(ret, rest, (size_t) (at - rest));
        buffer_append(ret, buffer_data(&edit->after), edit->after.size);
        rest = at + edit->before.size;
    }
    buffer_append(ret, rest, (size_t) (data + contents->size - rest));
    if (ret->failed)
        return error_oom(error);
    if (ret->size > EDIT_SIZE_MAX)
        return error_set(error, ERROR_INVALID_ARGUMENT, "the file would be larger than 8M; use sed through exec");

    buffer_printf(ret_report, count == 1 ? "Made %zu replacement:\n" : "Made %zu replacements. The first:\n", count);
    show_change(ret, (size_t) (first - data), edit->after.size, ret_report);
    return 0;
}
