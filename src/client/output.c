#include "client/output.h"

#include <stdio.h>

#include "base/text.h"

#define COLUMNS_MAX 16

const char *say_prefix = "cordonctl: ";

static void print_escaped(FILE *stream, const char *prefix, const char *format, va_list arguments) PRINTF(3, 0);
static void print_escaped(FILE *stream, const char *prefix, const char *format, va_list arguments) {
    AUTO(buffer_done) Buffer raw = {0}, line = {0};

    buffer_vprintf(&raw, format, arguments);
    text_append_escaped(&line, buffer_data(&raw), raw.size);
    fprintf(stream, "%s%s\n", prefix, raw.failed || line.failed ? "(out of memory)" : buffer_data(&line));
}

void say(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    print_escaped(stderr, say_prefix, format, arguments);
    va_end(arguments);
}

void print_line(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    print_escaped(stdout, "", format, arguments);
    va_end(arguments);
}

void print_json(const json_t *value) {
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
    putchar('\n');
}

void print_table(const json_t *rows) {
    size_t widths[COLUMNS_MAX] = {0};

    for (size_t i = 0; i < json_array_size(rows); i++)
        for (size_t column = 0; column < COLUMNS_MAX; column++)
            widths[column] = MAX(widths[column], json_string_length(json_array_get(json_array_get(rows, i), column)));

    for (size_t i = 0; i < json_array_size(rows); i++) {
        AUTO(buffer_done) Buffer line = {0};
        const json_t *row = json_array_get(rows, i);
        size_t count = MIN(json_array_size(row), COLUMNS_MAX);

        for (size_t column = 0; column < count; column++) {
            const char *cell = json_string_value(json_array_get(row, column));

            buffer_printf(&line, "%-*s", column + 1 < count ? (int) widths[column] + 2 : 0, isempty(cell) ? "-" : cell);
        }
        print_line("%s", buffer_data(&line));
    }
}
