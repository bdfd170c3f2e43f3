#include "base/conf.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/strv.h"
#include "base/text.h"

static char *trim(char *text) {
    text += strspn(text, WHITESPACE);

    size_t length = strlen(text);
    while (length > 0 && strchr(WHITESPACE, text[length - 1]))
        length--;
    text[length] = 0;
    return text;
}

/* Takes physical lines off the text until one does not continue. */
static int next_line(const char **text, const char *end, unsigned *number, Buffer *line, unsigned *ret_first,
                     Error *error) {
    while (*text < end) {
        const char *start = *text, *stop = start;

        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        *text = stop == end ? end : stop + (end - stop > 1 && stop[0] == '\r' && stop[1] == '\n' ? 2 : 1);
        ++*number;
        if (line->size == 0)
            *ret_first = *number;

        while (start < stop && (*start == ' ' || *start == '\t'))
            start++;
        while (stop > start && (stop[-1] == ' ' || stop[-1] == '\t'))
            stop--;
        if (start < stop && (*start == '#' || *start == ';'))
            continue;
        if (!text_is_valid(start, (size_t) (stop - start)))
            return error_set(error, ERROR_INVALID_ARGUMENT, "this line is not UTF-8 text");

        /* A backslash that another escapes continues nothing. */
        bool continues = false;
        for (const char *p = stop; p > start && p[-1] == '\\'; p--)
            continues = !continues;
        buffer_append(line, start, (size_t) (stop - start) - continues);
        if (!continues)
            break;
        buffer_append_string(line, " ");
    }
    return line->failed ? error_oom(error) : 0;
}

static int split_line(char *text, char **section, ConfLine *line, Error *error) {
    /* Text pasted from a page or a word processor carries these, and an error that quotes them looks like nonsense. */
    if (strstr(text, "\xc2\xa0") || strstr(text, "\xe2\x80\x8b") || strstr(text, "\xef\xbb\xbf"))
        return error_set(error, ERROR_INVALID_ARGUMENT, "this line holds a no-break or zero-width space; retype it");

    if (text[0] == '[') {
        size_t length = strlen(text);

        if (text[length - 1] != ']')
            return error_set(error, ERROR_INVALID_ARGUMENT, "a section's line must end with \"]\": \"%.100s\"", text);
        text[length - 1] = 0;
        free(*section);
        line->section = *section = strdup(trim(text + 1));
        return *section ? 0 : error_oom(error);
    }

    char *equals = strchr(text, '=');
    if (!equals)
        return error_set(error, ERROR_INVALID_ARGUMENT, "expected Key=value or [Section], not \"%.100s\"", text);
    *equals = 0;
    line->section = *section;
    line->key = trim(text);
    line->value = trim(equals + 1);
    if (!*section)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%.100s= comes before any [Section]", line->key);
    return 0;
}

int conf_parse(const char *file, const char *text, size_t size, ConfHandler *handler, void *userdata, Error *error) {
    AUTO_FREE char *section = NULL;
    const char *end = text + size;
    unsigned number = 0;

    if (size >= 2 && (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0))
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s:1: the file is UTF-16; save it as UTF-8", file);
    if (size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;

    while (text < end) {
        AUTO(buffer_done) Buffer joined = {0};
        ConfLine line = {.file = file};

        int r = next_line(&text, end, &number, &joined, &line.number, error);
        if (r >= 0 && joined.memory && *trim(joined.memory)) {
            r = split_line(trim(joined.memory), &section, &line, error);
            if (r >= 0)
                r = handler(&line, userdata, error);
        }
        if (r < 0) {
            error_prefix(error, "%s:%u", file, line.number);
            return r;
        }
    }
    return 0;
}

int conf_read(const char *path, Buffer *text, Error *error) {
    int r = file_read(AT_FDCWD, path, text, CONF_SIZE_MAX);
    if (r == -EFBIG)
        return error_set(error, ERROR_INVALID_ARGUMENT, "%s is larger than 1M", path);
    return r < 0 ? error_errno(error, r, "cannot read %s", path) : 0;
}

/* The character of `to` at the place that it has in `from`, or itself. */
static const char *translate(const char *character, const char *from, const char *to) {
    const char *found = strchr(from, *character);

    return found ? to + (found - from) : character;
}

int conf_split_quoted(const char *value, char ***words, Error *error) {
    for (size_t count = 0; *(value += strspn(value, WHITESPACE)); count++) {
        AUTO(buffer_done) Buffer word = {0};
        char quote = 0;

        if (count == CONF_WORDS_MAX)
            return error_set(error, ERROR_INVALID_ARGUMENT, "the value has more than %d words", CONF_WORDS_MAX);
        for (; *value && (quote || !strchr(WHITESPACE, *value)); value++) {
            if (*value == '\\' && value[1]) {
                value++;
                buffer_append(&word, translate(value, "nrt", "\n\r\t"), 1);
            } else if (*value == quote)
                quote = 0;
            else if (!quote && (*value == '"' || *value == '\''))
                quote = *value;
            else
                buffer_append(&word, value, 1);
        }
        if (quote)
            return error_set(error, ERROR_INVALID_ARGUMENT, "a %c quote is not closed", quote);
        if (word.failed || strv_append(words, buffer_data(&word)) < 0)
            return error_oom(error);
    }
    return 0;
}

void conf_append_quoted(Buffer *buffer, const char *word) {
    if (*word && !strpbrk(word, WHITESPACE "\"'\\")) {
        buffer_append_string(buffer, word);
        return;
    }

    buffer_append_string(buffer, "\"");
    for (; *word; word++) {
        if (strchr("\n\r\t\"\\", *word))
            buffer_append_string(buffer, "\\");
        buffer_append(buffer, translate(word, "\n\r\t", "nrt"), 1);
    }
    buffer_append_string(buffer, "\"");
}
