#include "report/paint.h"

#include <stdio.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"
#include "trail/entry.h"

#define CUT_MARK "…"

const char *const tone_names[TONE_COUNT] = {"plain", "dim", "strong", "bad", "warn", "good", "net", "file"};
static const char *const tone_codes[TONE_COUNT] = {NULL, "2", "1", "1;31", "33", "32", "36", "35"};

Canvas canvas_new(size_t width) {
    return (Canvas){
        .coloured = isatty(STDOUT_FILENO) && isempty(getenv("NO_COLOR")) && !streq(getenv("TERM") ?: "", "dumb"),
        .width = width,
    };
}

void canvas_done(Canvas *canvas) {
    buffer_done(&canvas->text);
}

/* Of the character that a byte begins. From U+3000 on, most are wide; this needs no locale. */
static size_t byte_columns(char byte) {
    unsigned char c = (unsigned char) byte;

    return (c & 0xc0) == 0x80 ? 0 : c >= 0xe3 ? 2 : 1;
}

size_t text_columns(const char *text) {
    size_t columns = 0;

    for (; *text; text++)
        columns += byte_columns(*text);
    return columns;
}

/* Appends printable text in at most that many columns. */
static void put(Canvas *canvas, Tone tone, const char *text, size_t room) {
    bool coloured = canvas->coloured && tone_codes[tone];
    size_t size = 0, used = 0;

    if (canvas->width > 0)
        room = MIN(room, canvas->width - canvas->column);
    if (room == 0 || isempty(text))
        return;

    bool cut = text_columns(text) > room;
    for (; text[size] && used + byte_columns(text[size]) <= room - cut; size++)
        used += byte_columns(text[size]);

    if (coloured)
        buffer_printf(&canvas->text, "\033[%sm", tone_codes[tone]);
    buffer_append(&canvas->text, text, size);
    buffer_printf(&canvas->text, "%s%s", cut ? CUT_MARK : "", coloured ? "\033[0m" : "");
    canvas->column += used + cut;
}

void paint(Canvas *canvas, Tone tone, const char *format, ...) {
    AUTO(buffer_done) Buffer raw = {0}, safe = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&raw, format, arguments);
    va_end(arguments);
    text_append_escaped(&safe, buffer_data(&raw), raw.size);
    canvas->text.failed |= raw.failed || safe.failed;
    put(canvas, tone, buffer_data(&safe), SIZE_MAX);
}

void paint_move(Canvas *canvas, size_t column) {
    for (; canvas->column < (canvas->width > 0 ? MIN(column, canvas->width) : column); canvas->column++)
        buffer_append_string(&canvas->text, " ");
}

void paint_cell(Canvas *canvas, Tone tone, size_t columns, bool align_right, const char *text) {
    AUTO(buffer_done) Buffer safe = {0};
    size_t end = canvas->column + columns;

    text_append_escaped(&safe, text, strlen(text));
    if (align_right)
        paint_move(canvas, end - MIN(columns, text_columns(buffer_data(&safe))));
    put(canvas, tone, buffer_data(&safe), columns);
}

void paint_newline(Canvas *canvas) {
    buffer_append_string(&canvas->text, "\n");
    canvas->column = 0;
}

void canvas_print(Canvas *canvas) {
    fputs(canvas->text.failed ? "(out of memory)\n" : buffer_data(&canvas->text), stdout);
    canvas_done(canvas);
}

Tone record_tone(const json_t *record) {
    static const struct {
        const char *event;
        Tone tone;
    } tones[] = {
        {"gap", TONE_BAD},       {"lost", TONE_BAD},       {"gate-exit", TONE_BAD}, {"limit", TONE_WARN},
        {"freeze", TONE_WARN},   {"approval", TONE_WARN},  {"secret", TONE_WARN},   {"start", TONE_STRONG},
        {"stop", TONE_STRONG},   {"command", TONE_STRONG}, {"exec", TONE_GOOD},     {"exec-exit", TONE_DIM},
        {"dns", TONE_NET},       {"connect", TONE_NET},    {"http", TONE_NET},      {"file", TONE_FILE},
        {"transfer", TONE_FILE}, {"syscall", TONE_DIM},    {"recording", TONE_DIM},
    };

    if (entry_is_denial(record))
        return TONE_BAD;
    if (member_is(record, "event", "command-exit") && !member_is(record, "status", "0"))
        return TONE_WARN;
    for (size_t i = 0; i < ELEMENTSOF(tones); i++)
        if (member_is(record, "event", tones[i].event))
            return tones[i].tone;
    return member_count(record, "priority", LOG_INFO) <= LOG_WARNING ? TONE_WARN : TONE_PLAIN;
}

QuantityText timestamp_format(uint64_t usec) {
    QuantityText result = timestamp_format_zoned(usec);

    *(strrchr(result.text, ' ') ?: strchr(result.text, 0)) = 0;
    return result;
}

QuantityText timestamp_format_zoned(uint64_t usec) {
    time_t seconds = (time_t) (usec / USEC_PER_SEC);
    QuantityText result = {"-"};
    struct tm fields;

    if (usec != UNLIMITED && localtime_r(&seconds, &fields))
        strftime(result.text, sizeof(result.text), "%Y-%m-%d %H:%M:%S %z", &fields);
    return result;
}
